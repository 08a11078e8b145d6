task: lotbench_daeso
class: !function lm_eval_idiomalign.harness.lotbench_daeso.DaesoTask
output_type: generate_until
num_fewshot: 0
doc_to_text: !function lm_eval_idiomalign.harness.lotbench_daeso.first_prompt
doc_to_target: "{{ 'yes' if daeso else 'no' }}"
generation_kwargs:
  until: []
  max_gen_toks: 8192
  do_sample: false
  temperature: 0
filter_list:
  - name: none
    filter:
      - function: take_first
process_results: !function lm_eval_idiomalign.harness.lotbench_daeso.score
metric_list:
  - {metric: acc, aggregation: mean, higher_is_better: true}
  - {metric: always_no_acc, aggregation: mean, higher_is_better: true}
  - {metric: recall, aggregation: mean, higher_is_better: true}
  - {metric: false_accept_rate, aggregation: mean, higher_is_better: false}
  - {metric: near_miss_acc, aggregation: mean, higher_is_better: true}
  - {metric: idea_acc, aggregation: mean, higher_is_better: true}
  - {metric: function_acc, aggregation: mean, higher_is_better: true}
metadata:
  version: 1
