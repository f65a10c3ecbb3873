"""One image's instance masks, in any of the usual forms, as the run lengths of pycocotools."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from honesteval.core.arrays import Array, Floats, to_numpy
from honesteval.core.errors import InputError

Rle = dict[str, Any]  # "size" as [height, width], and compressed "counts"
Size = tuple[int, int]
_MOST_PIXELS = 2**29 - 1  # pycocotools garbles the code of longer runs
_OVERHANG = 4  # how many image sizes a polygon may reach
_LONGEST_OUTLINE = 2**22  # in pixels; pycocotools keeps five points for each


def run_lengths(masks: Any, size: Size | None, what: str) -> list[Rle]:
    """From (k, H, W) or (k, 1, H, W); or from a list of maps, of COCO's RLEs or of polygons.

    Polygons need the image's `size`. `what` is such as "the objects of sample 7".
    """
    if not len(masks):
        return []
    if hasattr(masks, "shape") and getattr(masks, "dtype", None) != np.dtype(object):
        return _encoded(masks, what)
    return [_one(mask, size, what) for mask in masks]


def _one(mask: Any, size: Size | None, what: str) -> Rle:
    if isinstance(mask, Mapping):
        return _checked_rle(mask, what)
    if hasattr(mask, "shape"):
        return _encoded(mask[None], what)[0]
    if _is_listed_map(mask, size):
        return _encoded(to_numpy([mask]), what)[0]
    return _of_polygons(mask, size, what)


def _is_listed_map(mask: Any, size: Size | None) -> bool:
    """Its rows would pass for polygons that enclose nothing."""
    if size is None or not isinstance(mask, list) or len(mask) != size[0]:
        return False
    return all(isinstance(row, list) and len(row) == size[1] for row in mask)


def _encoded(masks: Any, what: str) -> list[Rle]:
    from pycocotools import mask as coco

    masks = masks[:, 0] if masks.ndim == 4 and masks.shape[1] == 1 else masks
    is_numbers = getattr(masks.dtype, "kind", "f") in "biuf"
    if masks.ndim != 3 or not is_numbers or not 0 < masks.shape[1] * masks.shape[2] <= _MOST_PIXELS:
        raise InputError(
            f"the masks of {what} have shape {tuple(masks.shape)} and type {masks.dtype}.\n"
            "Give (k, H, W), a map of booleans for each, of under 2²⁹ pixels."
        )
    if "int" in str(masks.dtype):
        masks = to_numpy(masks)
        _refuse_several_values(masks, what)
    if "float" in str(masks.dtype):
        low, high = float(masks.min()), float(masks.max())
        if not 0 <= low <= high <= 1.001:
            raise InputError(
                f"the masks of {what} hold {low:.3g} to {high:.3g}.\nGive booleans, or "
                "probabilities, which count above 0.5; for logits, their sigmoid."
            )
    binary = to_numpy(masks > 0.5)  # on their device, so that a byte a pixel is copied
    return coco.encode(np.asfortranarray(binary.transpose(1, 2, 0)).view(np.uint8))


def _refuse_several_values(masks: Array, what: str) -> None:
    """Those are shades, the ids of several instances, or the corners of a polygon."""
    for mask in masks if masks.max() > 1 else ():
        if ((mask > 0) & (mask < mask.max())).any():
            raise InputError(
                f"a mask of {what} holds several values, {mask[mask > 0].min()} to {mask.max()}.\n"
                "Give booleans, a map for each instance; or polygons as lists."
            )


def _checked_rle(rle: Mapping[str, Any], what: str) -> Rle:
    """pycocotools never returns from comparing two masks whose runs differ in their total."""
    from pycocotools import mask as coco

    try:
        height, width = map(int, rle["size"])
        counts = rle["counts"].encode("ascii") if isinstance(rle["counts"], str) else rle["counts"]
        runs = _decompressed(counts) if isinstance(counts, bytes) else np.array(counts, np.int64)
        is_whole = runs.ndim == 1 and runs.min() >= 0 and sum(runs.tolist()) == height * width
    except (KeyError, TypeError, ValueError, OverflowError):
        is_whole = False
    if not (is_whole and height > 0 and 0 < height * width <= _MOST_PIXELS):
        raise InputError(
            f"a mask of {what} is no valid RLE: its counts must add up to its size, [height, "
            "width], of under 2²⁹ pixels.\nEncode it with pycocotools.mask.encode."
        )
    if not runs[1:].all():
        # pycocotools stops comparing two masks where both have a run of no length.
        edges, times = np.unique(np.cumsum(runs), return_counts=True)
        edges = np.append(edges[:-1][times[:-1] % 2 == 1], edges[-1])
        runs = np.diff(edges, prepend=0)
    elif isinstance(counts, bytes):
        return {"size": [height, width], "counts": counts}
    return coco.frPyObjects({"size": [height, width], "counts": runs.tolist()}, height, width)


def _decompressed(counts: bytes) -> Array:
    """A character holds five bits of a number, and a sixth that says whether more follow."""
    codes = np.frombuffer(counts, np.uint8).astype(np.int64) - ord("0")
    if codes.min() < 0 or codes.max() > 63 or codes[-1] & 32:
        raise ValueError("not COCO's code")
    ends = np.flatnonzero(codes < 32)
    lengths = np.diff(ends, prepend=-1)
    starts = ends - lengths + 1
    if lengths.max() > 6:
        raise ValueError("a run beyond 30 bits")
    places = np.arange(len(codes)) - np.repeat(starts, lengths)
    runs = np.add.reduceat((codes & 31) << (5 * places), starts)
    runs -= (codes[ends] >> 4) << (5 * lengths)  # the highest bit is the sign
    # From the fourth on, each is saved as its difference from the last run of its colour.
    runs[1::2], runs[2::2] = np.cumsum(runs[1::2]), np.cumsum(runs[2::2])
    return runs


def _of_polygons(polygons: Any, size: Size | None, what: str) -> Rle:
    from pycocotools import mask as coco

    if size is None or size[0] * size[1] > _MOST_PIXELS:
        raise InputError(
            f"the masks of {what} are polygons, and the image's size is unknown or too large.\n"
            "Give the target an image_size of (height, width); in a COCO file, each image its own."
        )
    try:
        outlines = [np.array(polygon, dtype=np.float64) for polygon in polygons]
    except (TypeError, ValueError, OverflowError):
        outlines = []
    reach = _OVERHANG * max(size)
    are_corners = len(outlines) > 2 and all(points.size == 2 for points in outlines)
    if are_corners or not outlines or not all(_is_outline(points, reach) for points in outlines):
        raise InputError(
            f"a mask of {what} is missing, or is no list of polygons within the image.\n"
            "Give each as [[x1, y1, x2, y2, x3, y3, ...]], or as an RLE."
        )
    # Fewer than three points enclose nothing, and pycocotools would take two for a box.
    enclosing = [points.tolist() for points in outlines if len(points) >= 6]
    if not enclosing:
        return coco.frPyObjects({"size": list(size), "counts": [size[0] * size[1]]}, *size)
    return coco.merge(coco.frPyObjects(enclosing, *size))


def _is_outline(points: Floats, reach: float) -> bool:
    if points.ndim != 1 or len(points) % 2 or not (np.abs(points) <= reach).all():
        return False
    is_short = len(points) * reach <= _LONGEST_OUTLINE
    return is_short or bool(np.abs(points[2:] - points[:-2]).sum() <= _LONGEST_OUTLINE)


def boxes_and_areas(masks: Sequence[Rle]) -> tuple[Floats, Floats]:
    from pycocotools import mask as coco

    # One at a time: on a list of over 255, `area` overflows in some releases.
    areas = np.array([coco.area(mask) for mask in masks], dtype=np.float64)
    return coco.toBbox(list(masks)).reshape(-1, 4) if masks else np.empty((0, 4)), areas


def mask_overlaps(
    detected: Sequence[Rle], true: Sequence[Rle], is_crowd: Array, least: float
) -> Floats:
    """(pairs, 3): the detection, the object and the IoU of each pair with at least that IoU."""
    from pycocotools import mask as coco

    if not detected or not true:
        return np.empty((0, 3))
    iou = coco.iou(list(detected), list(true), is_crowd.tolist())
    detections, objects = np.nonzero(iou >= least)
    return np.column_stack([detections, objects, iou[detections, objects]])
