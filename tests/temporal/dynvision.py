"""Pairs of files as DynVision writes them, and the layer measures by their definitions."""

import pandas as pd
import torch

MEASURES = {
    "response_avg": lambda x: x.abs().mean((2, 3, 4)),
    "response_std": lambda x: x.abs().std((2, 3, 4)),
    "spatial_variance": lambda x: x.var((3, 4)).mean(2),
    "feature_variance": lambda x: x.var(2).mean((2, 3)),
}
CONFIDENCES = ("guess_confidence", "label_confidence", "first_label_confidence")
ALL = (*MEASURES, *CONFIDENCES, "accuracy_top3", "classifier_top2")


def tensors(samples=40, steps=5, seed=0):
    random = torch.Generator().manual_seed(seed)
    return {
        "V1": torch.randn(samples, steps, 3, 4, 5, generator=random).half(),
        "IT": torch.randn(samples, steps - 2, 2, 2, 2, generator=random),
        "classifier": torch.randn(samples, steps, 4, generator=random),
    }


def outputs(logits):
    rows = [
        (sample, step, sample % 3 if step in (1, 2) else -1, int(row.argmax()), sample)
        for sample, rows in enumerate(logits)
        for step, row in enumerate(rows)
    ]
    names = ["sample_index", "times_index", "label_index", "guess_index", "image_index"]
    return pd.DataFrame(rows, columns=names)


def write(folder, responses=None, table=None):
    """Returns the flags that name the two files."""
    folder.mkdir(parents=True, exist_ok=True)
    torch.save(tensors() if responses is None else responses, folder / "test_responses.pt")
    table = outputs(tensors()["classifier"]) if table is None else table
    table.to_csv(folder / "test_outputs.csv", index=False)
    return [
        *("--responses", folder / "test_responses.pt"),
        *("--test_outputs", folder / "test_outputs.csv"),
    ]
