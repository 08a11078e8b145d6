task: lotbench_choice
class: !function lm_eval_idiomalign.harness.lotbench_choice.ChoiceTask
output_type: generate_until
# The harness never overrides 0, and an example could be the same item in another order.
num_fewshot: 0
doc_to_text: !function lm_eval_idiomalign.harness.lotbench_choice.prompt
doc_to_target: !function lm_eval_idiomalign.harness.lotbench_choice.target
generation_kwargs:
  until: []
  max_gen_toks: 8192
  do_sample: false
  temperature: 0
filter_list:
  - name: none
    filter:
      - function: take_first
process_results: !function lm_eval_idiomalign.harness.lotbench_choice.score
metric_list:
  - {metric: choice_acc, aggregation: mean, higher_is_better: true}
  - {metric: rank_first_acc, aggregation: mean, higher_is_better: true}
  - {metric: rank_pair_acc, aggregation: mean, higher_is_better: true}
  - {metric: rank_exact, aggregation: mean, higher_is_better: true}
  - {metric: invalid_rate, aggregation: mean, higher_is_better: false}
metadata:
  version: 1
