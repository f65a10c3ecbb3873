"""The page's task as pip would install it, a model of directions, and files for both."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from helpers import ROOT

shutil.copy(ROOT / "tests/extend/angles_package/angles/__init__.py", "angles.py")
installed = Path("angles-1.0.dist-info")
installed.mkdir()
(installed / "METADATA").write_text("Metadata-Version: 2.1\nName: angles\nVersion: 1.0\n")
(installed / "entry_points.txt").write_text("[honesteval.tasks]\nangles = angles:Angles\n")

Path("mypkg.py").write_text("from torch.nn import Identity as Compass\n")
true = np.arange(0, 360, 9.0)
predicted = (true + np.tile([-3, 10, -20, 7], 10)) % 360
np.savez("test.npz", x=predicted, y=true)
pd.DataFrame({"target": true, "prediction": predicted}).to_csv("headings.csv", index=False)
