# Any network. Keys beside _target_ are its arguments: model.net.width=3.
source: custom
net:
  _target_: ???
