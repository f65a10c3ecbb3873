"""Segmentation of 19 x 512 x 1024 logits, as targets.py and speed.py time it.

    python benchmarks/segmentation.py NAME IMAGES

The model hands out ready logits, so that only the evaluation is timed, after a run on tiny images
has paid for the imports. It prints one JSON line.
"""

import json
import sys
import tempfile
import time

from timing import peak_bytes

CLASSES, POOL = 19, 4


def model_and_loader(images: int, height: int = 512, width: int = 1024):
    """Blocks of classes, 5% of them void, and a model that is right at about 9 pixels in 10."""
    import torch

    torch.manual_seed(0)
    blocks = torch.randint(CLASSES + 1, (POOL, height // 32, width // 32))
    labels = blocks.repeat_interleave(32, 1).repeat_interleave(32, 2)
    logits = torch.randn(POOL, CLASSES, height, width).mul_(2)
    margin = torch.full((POOL, 1, height, width), 6.5)
    logits.scatter_add_(1, labels[:, None] % CLASSES, margin)
    labels[labels == CLASSES] = 255

    class Images(torch.utils.data.Dataset):
        def __len__(self):
            return images

        def __getitem__(self, index):
            return torch.full((3, height, width), float(index)), labels[index % POOL]

    class Ready(torch.nn.Module):
        def forward(self, batch):
            first = int(batch[0, 0, 0, 0]) % POOL
            return logits[first : first + len(batch)]

    return Ready(), torch.utils.data.DataLoader(Images(), batch_size=2)


def honesteval(model, loader):
    import honesteval as he

    evaluator = he.Evaluator(he.Segmentation(CLASSES))
    return lambda: {k: score.value for k, score in evaluator.run(model, loader).metrics.items()}


def torch_uncertainty(model, loader):
    from lightning import Trainer
    from torch_uncertainty.routines import SegmentationRoutine

    routine = SegmentationRoutine(model, CLASSES)
    quiet = dict.fromkeys(("logger", "enable_progress_bar", "enable_model_summary"), False)
    trainer = Trainer(accelerator="cpu", default_root_dir=tempfile.gettempdir(), **quiet)
    return lambda: {
        key.removeprefix("test/"): value
        for key, value in trainer.test(routine, loader, verbose=False)[0].items()
    }


if __name__ == "__main__":
    name, images = sys.argv[1], int(sys.argv[2])
    prepare = {"honesteval": honesteval, "torch_uncertainty": torch_uncertainty}[name]
    prepare(*model_and_loader(12, 64, 64))()
    run = prepare(*model_and_loader(images))
    start = time.perf_counter()
    values = run()
    seconds = time.perf_counter() - start
    print(json.dumps({"seconds": seconds, "values": values, "bytes": peak_bytes()}))
