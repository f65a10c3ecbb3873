"""A user's model and loader."""

import torch

torch.manual_seed(0)
model = torch.nn.Linear(4, 3)
loader = [(torch.randn(30, 4), torch.arange(30) % 3)]
