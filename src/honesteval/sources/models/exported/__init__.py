"""Files that hold a whole network: ONNX, `torch.export` and TorchScript."""
