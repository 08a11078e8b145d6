include: _game_yaml
task: lotbench
dataset_name: picture
