"""A user's network, its checkpoints and a test set."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

from honesteval.examples import digits

Path("mypkg.py").write_text("""
from torch import nn

class Net(nn.Sequential):
    def __init__(self, width=64):
        hidden = nn.Linear(64, width), nn.ReLU(), nn.Dropout()
        super().__init__(nn.Flatten(), *hidden, nn.Linear(width, 10))
""")
for seed, folder in enumerate(["runs/0", "runs/1", "."]):
    Path(folder).mkdir(parents=True, exist_ok=True)
    torch.save(load_file(digits.model("mlp", seed).checkpoint), f"{folder}/best.pt")
images, labels = digits.digits("test")
np.savez("test.npz", x=images[:100], y=labels[:100])
