"""Two finished runs, six checkpoints with their code, and predictions of cross-validation."""

from pathlib import Path

import numpy as np
import torch

import honesteval as he

rng = np.random.default_rng(0)
labels = np.arange(200) % 3
for name, skill in (("mlp", 1), ("cnn", 3)):
    logits = rng.standard_normal((200, 3)) + skill * np.eye(3)[labels]
    he.score(he.Classification(3), targets=labels, logits=logits, out=f"outputs/{name}")

Path("mypkg.py").write_text("""
import torch


def mlp():
    return torch.nn.Linear(3, 3)


cnn = mlp


def test_set():
    labels = torch.arange(60) % 3
    noise = torch.randn(60, 3, generator=torch.Generator().manual_seed(0))
    return torch.utils.data.TensorDataset(noise + 2 * torch.eye(3)[labels], labels)
""")
torch.manual_seed(0)
for name in ("mlp", "cnn"):
    for run in range(3):
        weights = {"weight": torch.eye(3) + 0.2 * torch.randn(3, 3), "bias": torch.zeros(3)}
        torch.save(weights, f"{name}_{run}.pt")

rows = [f"{row % 3},{labels[row // 3]},{logits[row // 3].argmax()}" for row in range(90)]
Path("out_of_fold.csv").write_text("\n".join(["fold,label,prediction", *rows]))
