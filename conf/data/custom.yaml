# Any dataset. Keys beside _target_ are its arguments: data.dataset.root=images.
source: custom
dataset:
  _target_: ???
