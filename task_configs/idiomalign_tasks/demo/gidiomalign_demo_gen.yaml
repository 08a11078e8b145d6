include: ../generation/_gen_yaml
class: !function lm_eval_idiomalign.harness.generation.DemoTask
task: gidiomalign_demo_gen
dataset_kwargs:
  idiomalign_data: demo
