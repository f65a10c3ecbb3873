"""Detectors and segmenters of transformers, which answer in the pixels of the original picture."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError
from honesteval.sources.models.heads import DETECTION, SEGMENTATION
from honesteval.sources.models.hf_networks import image_processor, trained_network
from honesteval.sources.models.single_pictures import UnitFloats, single_pictures
from honesteval.sources.parts import ModelParts

Size = tuple[int, int]  # height and width
# They predict masks and a class for each. OneFormer also needs a text, and EoMT takes tiles.
_CLASSIFY_MASKS = ("maskformer", "mask2former")
_TRIED_SIZES = ((97, 161), (161, 97))
_FRAME = 3  # pixels


def detector(
    transformers: Any,
    repo: str,
    revision: str | None,
    has_checkpoint: bool,
    padded_boxes: bool | None,
) -> ModelParts:
    auto = transformers.AutoModelForObjectDetection
    parts = trained_network(auto, repo, revision, has_checkpoint, DETECTION)
    processor = _Processor(repo, revision)
    if processor.pads and padded_boxes is None:
        doubt(
            "preprocessing",
            f"the image processor of {repo} pads every picture, and its boxes were taken for "
            "fractions of the padded one, as that processor makes them in training. If it was "
            "trained so, set model.padded_boxes=true; if the padding was added later, false.",
        )
    if padded_boxes is not None and not processor.pads:
        raise InputError(f"the image processor of {repo} pads nothing.\nLeave padded_boxes out.")
    parts.wrap = functools.partial(
        HfDetector, processor=processor, padded_boxes=padded_boxes is not False
    )
    return _with_processor(parts, processor)


def segmenter(
    transformers: Any, repo: str, revision: str | None, has_checkpoint: bool
) -> ModelParts:
    config, _ = transformers.PretrainedConfig.get_config_dict(repo, revision=revision)
    auto, wrapper = transformers.AutoModelForSemanticSegmentation, HfSegmenter
    if config.get("model_type") in _CLASSIFY_MASKS:
        auto, wrapper = transformers.AutoModelForUniversalSegmentation, HfMaskClassifier
    parts = trained_network(auto, repo, revision, has_checkpoint, SEGMENTATION)
    processor = _Processor(repo, revision)
    parts.wrap = functools.partial(wrapper, processor=processor)
    parts.transform, parts.skips_label_zero = UnitFloats(), processor.reduces_labels
    return _with_processor(parts, processor)


def _with_processor(parts: ModelParts, processor: "_Processor") -> ModelParts:
    parts.record["model"]["preprocessing"] = repr(processor)
    return parts


class _Placement(NamedTuple):
    """Where a picture lies in the network's input."""

    canvas: Size
    rows: slice
    columns: slice

    def padded(self, size: Size) -> tuple[float, float]:
        """The canvas, at the scale at which the picture has this size."""
        height, width = self.rows.stop - self.rows.start, self.columns.stop - self.columns.start
        return size[0] * self.canvas[0] / height, size[1] * self.canvas[1] / width


class _Processor:
    """A repo's image processor, made to keep all of the picture, since all of it is scored."""

    def __init__(self, repo: str, revision: str | None) -> None:
        self.own = image_processor(repo, revision)
        self._changes: dict[str, Any] = {}
        if getattr(self.own, "do_center_crop", False):
            size = {side: self.own.crop_size[side] for side in ("height", "width")}
            self._changes = {"do_center_crop": False, "do_resize": True, "size": size}
        self._placements: dict[Size, _Placement] = {}
        self.pads = any(map(self._is_padded, _TRIED_SIZES))
        if any(map(self._is_cropped, _TRIED_SIZES)):
            raise InputError(
                f"the image processor of {repo} cuts off the edges of a picture, which are scored "
                "too.\nSave one that only resizes, or build the network with model=custom."
            )

    def __repr__(self) -> str:
        changed = "; the whole picture is resized to the crop's size" if self._changes else ""
        return " ".join(repr(self.own).split()) + changed

    @property
    def reduces_labels(self) -> bool:
        """Older repos have the second name."""
        return any(getattr(self.own, key, False) for key in ("do_reduce_labels", "reduce_labels"))

    def __call__(self, pixels: Any) -> Mapping[str, torch.Tensor]:
        """From (H, W, 3) bytes."""
        return self.own(Image.fromarray(pixels), return_tensors="pt", **self._changes)

    def placement(self, size: Size) -> _Placement:
        """Processors pad on different sides, and few say where."""
        if size not in self._placements:
            shown = self._shown(np.full((*size, 3), 255, np.uint8))
            rows, columns = (np.flatnonzero(shown.any(axis=axis)).tolist() for axis in (1, 0))
            self._placements[size] = _Placement(
                shown.shape, slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
            )
        return self._placements[size]

    def _shown(self, pixels: Any) -> Any:
        """Where the network's input differs from that for a black picture."""
        own, black = (self(each)["pixel_values"][0] for each in (pixels, 0 * pixels))
        return (own != black).any(dim=0).numpy()

    def _is_padded(self, size: Size) -> bool:
        return self.placement(size).padded(size) != size

    def _is_cropped(self, size: Size) -> bool:
        framed = np.full((*size, 3), 255, np.uint8)
        framed[_FRAME:-_FRAME, _FRAME:-_FRAME] = 0
        _, rows, columns = self.placement(size)
        shown = self._shown(framed)[rows, columns]
        return not (shown[[0, -1]].all() and shown[:, [0, -1]].all())


class _WithProcessor(torch.nn.Module):
    """Takes pictures from 0 to 1. Each runs alone, so that none is padded to fit another."""

    def __init__(self, net: Any, processor: _Processor) -> None:
        super().__init__()
        self.net, self.processor = net, processor

    def _outputs(self, picture: torch.Tensor) -> Any:
        pixels = (picture * 255).round().to("cpu", torch.uint8).permute(1, 2, 0).numpy()
        inputs = {key: value.to(picture.device) for key, value in self.processor(pixels).items()}
        outputs = self.net(**inputs)
        # Under autocast, a box in half precision would be rounded to several pixels.
        for key, value in list(outputs.items()):
            if isinstance(value, torch.Tensor) and value.is_floating_point():
                outputs[key] = value.float()
        return outputs


class HfDetector(_WithProcessor):
    def __init__(self, net: Any, processor: _Processor, padded_boxes: bool) -> None:
        super().__init__(net, processor)
        self.padded_boxes = padded_boxes

    def forward(self, pictures: Any) -> list[dict[str, torch.Tensor]]:
        return [self._detect(picture) for picture in single_pictures(pictures)]

    def _detect(self, picture: torch.Tensor) -> dict[str, torch.Tensor]:
        size = _size_of(picture)
        spans_padding = self.processor.pads and self.padded_boxes
        span = self.processor.placement(size).padded(size) if spans_padding else size
        (found,) = self.processor.own.post_process_object_detection(
            self._outputs(picture), threshold=0, target_sizes=[span]
        )
        return found


class HfSegmenter(_WithProcessor):
    """Its logits keep their own resolution, and the task resizes them to the mask."""

    def forward(self, pictures: Any) -> torch.Tensor:
        return torch.stack([self._segment(picture) for picture in single_pictures(pictures)])

    def _segment(self, picture: torch.Tensor) -> torch.Tensor:
        logits = self._outputs(picture).logits
        if not self.processor.pads:
            return logits[0]
        canvas, rows, columns = self.processor.placement(_size_of(picture))
        return torch.nn.functional.interpolate(logits, canvas, mode="bilinear")[0, :, rows, columns]


class HfMaskClassifier(HfSegmenter):
    """Gives label maps: its scores for a pixel are neither logits nor probabilities."""

    def _segment(self, picture: torch.Tensor) -> torch.Tensor:
        size = span = height, width = _size_of(picture)
        if self.processor.pads:  # below the picture and on its right
            padded = self.processor.placement(size).padded(size)
            span = round(padded[0]), round(padded[1])
        (labels,) = self.processor.own.post_process_semantic_segmentation(
            self._outputs(picture), target_sizes=[span]
        )
        return labels[:height, :width]


def _size_of(picture: torch.Tensor) -> Size:
    return picture.shape[1], picture.shape[2]
