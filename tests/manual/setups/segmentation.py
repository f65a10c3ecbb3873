"""Two folders of NIfTI masks."""

import numpy as np
from sources.mask_files import write

for case in range(2):
    mask = np.zeros((8, 8, 8), np.uint8)
    mask[2:6, 2:6, 2 : 5 + case] = 1
    write(f"truth/case{case}.nii.gz", mask, spacing=(1, 1, 3))
    write(f"pred/case{case}.nii.gz", np.roll(mask, 1, axis=0), spacing=(1, 1, 3))
