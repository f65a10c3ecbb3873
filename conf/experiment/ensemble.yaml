# @package _global_
# Three networks as one. For your own: model.checkpoint=[a.pt,b.pt], or model.mc_dropout=10.
defaults:
  - override /model: few_digits
  - override /data: digits

model:
  members: 3
