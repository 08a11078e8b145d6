include: ../mcq/_mcq_yaml
task: gidiomalign_demo_mcq
dataset_kwargs:
  idiomalign_data: demo
