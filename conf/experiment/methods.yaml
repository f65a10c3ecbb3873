# @package _global_
# Two networks, each trained three times, on clean and corrupted digits. Then: honesteval table DIR.
defaults:
  - override /model: digits_cnn
  - override /data: digits

model:
  training_seed: ${vars.run}

data:
  corruptions: [noise, blur]
  severities: [3, 5]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: digits_mlp,digits_cnn
      ++vars.run: 0,1,2
