include: _game_yaml
task: lotbench_text
dataset_name: caption
