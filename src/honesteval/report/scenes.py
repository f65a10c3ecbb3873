"""Boxes on the picture that they belong to."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from honesteval.core.exhibits import Figure, Scene
from honesteval.report.canvas import COLOURS, FAINT, label
from honesteval.report.previews import picture_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RIGHT, _WRONG = COLOURS[5], COLOURS[1]
_MOST_LABELS = 10  # more would hide the boxes


def with_inputs(figure: Figure, inputs: Mapping[Any, Any]) -> Figure:
    """Its scenes with their pictures, and those of one row at one size."""

    def filled(row: Sequence[Any]) -> Sequence[Any]:
        if not row or not isinstance(row[0], Scene):
            return row
        pixels = picture_of(inputs.get(row[0].sample_id))
        boxes = (box.xywh for scene in row for box in scene.boxes)
        ends = [(y + height, x + width) for x, y, width, height in boxes]
        reach = np.max([(1e-3, 1e-3), *ends], axis=0)
        # Boxes far beyond the input are those of its original, whose size is not known.
        if (
            row[0].size is None
            and pixels is not None
            and (reach > 1.25 * np.array(pixels.shape[:2])).any()
        ):
            pixels = None
        size = row[0].size or tuple(reach if pixels is None else pixels.shape[:2])
        return [replace(scene, size=size, pixels=pixels) for scene in row]

    return replace(figure, grid=[filled(row) for row in figure.grid])


def paint_scene(axes: "Axes", scene: Scene) -> None:
    from matplotlib.collections import PolyCollection

    assert scene.size is not None
    height, width = scene.size
    if scene.pixels is None:
        axes.add_collection(PolyCollection([_corners(0, 0, width, height)], facecolors=FAINT))
    else:
        every = -(-max(scene.pixels.shape) // 1200)
        axes.imshow(scene.pixels[::every, ::every], extent=(0, width, height, 0))
    boxes = sorted(scene.boxes, key=lambda box: box.is_error)  # errors lie on top
    colours = [_WRONG if box.is_error else _RIGHT for box in boxes]
    outlines = [_corners(*box.xywh) for box in boxes]
    axes.add_collection(PolyCollection(outlines, facecolors="none", edgecolors=colours, lw=1.3))
    ground = {"facecolor": _WRONG, "edgecolor": "none", "pad": 1, "alpha": 0.85}
    for box in [box for box in scene.boxes if box.label][:_MOST_LABELS]:
        left, top, box_width, _ = box.xywh
        on_right = left > 0.6 * width
        x = np.clip(left + box_width if on_right else left, 0, width)
        side = "right" if on_right else "left"
        y = np.clip(top, 0.06 * height, height)
        text = label(box.label, 30)
        axes.text(x, y, text, size=6.5, color="white", bbox=ground, ha=side, va="bottom")
    axes.set(xlim=(0, width), ylim=(height, 0), aspect="equal")
    axes.set_axis_off()


def _corners(x: float, y: float, width: float, height: float) -> list[tuple[float, float]]:
    return [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]
