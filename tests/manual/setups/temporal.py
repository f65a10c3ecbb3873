"""A user's recurrent network with two checkpoints, and a pair of DynVision's files."""

import runpy
from pathlib import Path

import torch

Path("mypkg.py").write_text("""
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.V1, self.V4 = nn.Linear(64, 8), nn.Linear(8, 10)

    def forward(self, frames):
        return self.V4(self.V1(frames.flatten(2)).cumsum(1))
""")
torch.manual_seed(0)
for epoch in (9, 99):
    torch.save(runpy.run_path("mypkg.py")["Net"]().state_dict(), f"epoch={epoch}.ckpt")

reports = Path("reports/full")
reports.mkdir(parents=True)
logits = torch.randn(4, 3, 10)
torch.save({"V1": torch.rand(4, 3, 2, 2, 2), "classifier": logits}, reports / "test_responses.pt")
rows = [f"{n},{t},{n},{logits[n, t].argmax()}" for n in range(4) for t in range(3)]
header = "sample_index,times_index,label_index,guess_index"
(reports / "test_outputs.csv").write_text("\n".join([header, *rows]))
(reports / "test_outputs.csv.config.yaml").write_text("data.stim: 3\nmodel.rctype: full\n")
