# @package _global_
# Accuracy and calibration as the images get worse. Also: contrast, brightness, pixelation.
defaults:
  - override /model: digits_cnn
  - override /data: digits

data:
  corruptions: [noise, blur]
  severities: [1, 3, 5]
