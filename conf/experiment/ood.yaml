# @package _global_
# Does the network notice inputs that are no digits? Try evaluator.ood_criterion=energy.
defaults:
  - override /model: digits_cnn
  - override /data: digits

data:
  ood:
    photos:
      source: not_digits
      kind: photos
    noise:
      source: not_digits
      kind: noise
