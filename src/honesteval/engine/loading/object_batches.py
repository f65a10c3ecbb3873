"""A detector's batches, which stay lists: one of pictures, and one with a dict of objects each.

Shapes cannot tell such a list from several inputs: three pictures have three channels each.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from torch.utils.data import Subset

from honesteval.core.batches import ID_KEY, split
from honesteval.core.doubts import doubt


def object_targets(batch: Any) -> Sequence[Mapping[str, Any]]:
    """The dict of each picture; none in any other batch."""
    targets = split(batch)[1] if isinstance(batch, tuple | list | Mapping) and batch else None
    if not isinstance(targets, tuple | list):
        return ()
    return targets if all(isinstance(own, Mapping) and _has_objects(own) for own in targets) else ()


def _has_objects(target: Mapping[str, Any]) -> bool:
    """Of a picture without any, torchvision's CocoDetection gives only the `image_id`."""
    has_shapes = "boxes" in target or "masks" in target
    return ("labels" in target and has_shapes) or list(target) == ["image_id"]


def count_pictures(batch: Any) -> int:
    """0 for any other batch. A dict batch may have its boxes and labels in lists of their own."""
    is_spread = isinstance(batch, Mapping) and "boxes" in batch
    if is_spread and isinstance(batch.get("labels"), tuple | list):
        return len(batch["labels"])
    return len(object_targets(batch))


def rows_of(batch: Any, rows: int | slice) -> Any:
    """Of such a batch, one sample as its dataset gave it, or a batch of some."""
    size = count_pictures(batch)

    def cut(entry: Any) -> Any:
        if isinstance(entry, Mapping):
            return {key: cut(own) for key, own in entry.items()}
        has_rows = isinstance(entry, tuple | list) or getattr(entry, "ndim", 0) > 0
        return entry[rows] if has_rows and len(entry) == size else entry

    if isinstance(batch, Mapping):
        return cut(batch)
    return getattr(type(batch), "_make", type(batch))(map(cut, batch))


def ids_of_pictures(batch: Any) -> list[Any] | None:
    """Where each target has one `id`, and not one for each object."""
    ids = [target.get(ID_KEY) for target in object_targets(batch)]
    return ids if ids and all(isinstance(own, int | str) for own in ids) else None


def doubt_lost_crowds(dataset: Any, batch: Any) -> None:
    """torchvision's wrapper of CocoDetection leaves `iscrowd` out of its targets, unless asked."""
    targets = [target for target in object_targets(batch) if "labels" in target]
    if not targets or any("iscrowd" in target for target in targets):
        return
    while isinstance(dataset, Subset):
        dataset = dataset.dataset
    annotations = getattr(getattr(dataset, "coco", None), "anns", None)
    if isinstance(annotations, dict) and any(own.get("iscrowd") for own in annotations.values()):
        doubt(
            "ambiguous-target",
            "the dataset's COCO annotations have crowds and its targets no 'iscrowd', so the "
            "numbers are not COCO's. Give each target 'iscrowd' and 'area': with "
            "wrap_dataset_for_transforms_v2, name them in target_keys.",
        )
