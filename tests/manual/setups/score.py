"""The files of predictions, the folders in Cityscapes' layout and a network for them."""

from pathlib import Path

import nibabel
import numpy as np
import torch
from PIL import Image

rng = np.random.default_rng(0)
Path("submission.csv").write_text("Id,pred\na,cat\nb,dog\nc,dog\n")
Path("solution.csv").write_text("Id,label\nc,cat\nb,dog\na,cat\n")

labels = np.arange(30) % 3
np.save("labels.npy", labels)
np.save("logits.npy", rng.normal(size=(30, 3)) + 2 * np.eye(3)[labels])
maps = rng.integers(3, size=(2, 8, 8))
np.savez("maps.npz", target=maps, prediction=np.minimum(maps, 1))

for name, edge in [("truth", 5), ("pred", 6)]:
    volume = np.zeros((8, 8, 8), np.uint8)
    volume[2:edge, 2:5, 2:5] = 1
    nibabel.save(nibabel.Nifti1Image(volume, np.eye(4)), f"{name}.nii.gz")

for city in ("frankfurt", "lindau"):
    train_ids = rng.integers(2, size=(8, 8), dtype=np.uint8)
    for name, values in {
        f"leftImg8bit/val/{city}/{city}_0_leftImg8bit": rng.integers(256, size=(8, 8, 3)),
        f"gtFine/val/{city}/{city}_0_gtFine_labelIds": train_ids + 7,  # road and sidewalk
        f"results/{city}_0_leftImg8bit": train_ids,
    }.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(values.astype(np.uint8)).save(f"{name}.png")

Path("mypkg.py").write_text("import torch\n\ndef Net():\n    return torch.nn.Conv2d(3, 19, 1)\n")
torch.save(torch.nn.Conv2d(3, 19, 1).state_dict(), "best.pt")
