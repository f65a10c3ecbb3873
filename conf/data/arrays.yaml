# An npz, safetensors or tensor file with inputs x and targets y.
source: arrays
path: ???
