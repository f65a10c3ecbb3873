"""What can be told of a dataset by looking at it."""

from typing import Any

from torch.utils.data import Subset

from honesteval.core.options import stable_repr


def describe_dataset(dataset: Any) -> dict[str, Any]:
    if dataset is None:
        return {}
    data: dict[str, Any] = {}
    size = None
    while isinstance(dataset, Subset):
        size, dataset = size or len(dataset), dataset.dataset
        data["selection"] = {"subset": size, "of": len(dataset)}
    transform = getattr(dataset, "transform", None) or getattr(dataset, "transforms", None)
    if transform is not None:
        data["transform"] = stable_repr(transform)
    if isinstance(stimulus := getattr(dataset, "stimulus", None), dict):
        data["stimulus"] = stimulus
    return {"data": {"name": type(dataset).__name__, **data}}
