"""A user's network and its checkpoint."""

from pathlib import Path

import torch
from safetensors.torch import load_file

from honesteval.examples import digits

Path("mynet.py").write_text("""
from torch import nn

def build():
    hidden = nn.Linear(64, 64), nn.ReLU(), nn.Dropout()
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(64, 10))
""")
torch.save(load_file(digits.model("mlp").checkpoint), "best.pt")
