# An ONNX, torch.export or TorchScript file. See docs/models.md.
source: exported
checkpoint: ???
