"""`data=mask_folder`: a folder of pictures and one of their masks, paired by name."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from honesteval.core.arrays import Array
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed
from honesteval.sources.data import pictures
from honesteval.sources.data.masked_pictures import MaskReader, Orientation, Picture, Scale
from honesteval.sources.files.maps import pairing
from honesteval.sources.files.maps.label_map import Choice, doubt_label_ids
from honesteval.sources.files.maps.opening import open_map
from honesteval.sources.files.maps.pairing import Pair, Pairing, Side
from honesteval.sources.files.tables import read_lines
from honesteval.sources.parts import ANY_TASK, DataParts, ForTask, ModelParts

_WITHOUT_MAPS = ("classification", "regression", "multilabel", "detection")
_VOC_SPLIT = "ImageSets/Segmentation/val.txt"


@dataclass(frozen=True)
class MaskFolder:
    paths: Sequence[Path]
    masks: Sequence[Path]
    reader: MaskReader

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Image.Image, Array]:
        return self.reader.item(Picture(self.paths[index]), open_map(self.masks[index]))


def mask_folder(
    images: str,
    model: ModelParts,
    masks: str | None = None,
    label_map: Choice | None = None,
    label_scale: Scale | None = None,
    split_file: str | None = None,
    image_suffix: str | None = None,
    mask_suffix: str | None = None,
    mask_orientation: Orientation | None = None,
    class_names: Sequence[str] | None = None,
    labelled: bool = True,
    task: ForTask = ANY_TASK,
) -> DataParts:
    """Samples are numbered in the order of their masks' paths. An OOD set needs no masks."""
    picture_side = Side(
        Path(images).expanduser(), "picture", "data.image_suffix", image_suffix, pictures.SUFFIXES
    )
    if not labelled:
        return _unlabelled(picture_side, masks, mask_suffix, split_file)
    if task.name in _WITHOUT_MAPS:
        raise InputError(
            f"data=mask_folder has a map for each picture, which {task.name} does not take.\n"
            "Set evaluator=segmentation, instance_segmentation or pixel_regression."
        )
    if masks is None:
        raise InputError("data.masks is not set.\nAdd data.masks=FOLDER.")
    mask_side = Side(Path(masks).expanduser(), "mask", "data.mask_suffix", mask_suffix)
    cityscapes = "benchmark" if label_map == "cityscapes" else "classes"
    has_classes = task.name == "segmentation"
    found = pairing.pair_files(mask_side, picture_side, cityscapes if has_classes else None)
    if split_file is None:
        pairs = _all_pairs(found, mask_side, picture_side)
    else:
        pairs = _listed_pairs(found, mask_side, picture_side, Path(split_file).expanduser())
    _refuse_channels(pairs, found.lone_partners)
    if has_classes and label_map is None:
        doubt_label_ids(pairs[0].mask, "data.label_map")
    reader = MaskReader(task, label_map, label_scale, mask_orientation)
    opened = ((Picture(pair.partner), open_map(pair.mask)) for pair in pairs)
    reader.survey(opened, class_names or model.labels)
    dataset = MaskFolder([pair.partner for pair in pairs], [pair.mask for pair in pairs], reader)
    record = {
        **pictures.folder_record(picture_side.root, dataset.paths),
        "masks": str(mask_side.root.absolute()),
        "masks_sha256": pairing.content_sha256(mask_side.root, dataset.masks),
        "n_without_mask": len(found.lone_partners),
        **reader.record,
    }
    columns = {"folder": np.array([pair.folder or "." for pair in pairs])}
    return DataParts(dataset, class_names=reader.class_names, columns=columns, record=record)


def _all_pairs(found: Pairing, masks: Side, images: Side) -> list[Pair]:
    if found.lone_masks:
        lone = [pair.mask for pair in found.lone_masks]
        raise pairing.no_partner(lone, masks, images, "Add its picture, or move it out.")
    if found.lone_partners:
        doubt(
            "skipped-files",
            f"{len(found.lone_partners):,} of {len(found.lone_partners) + len(found.pairs):,} "
            f"pictures in {images.root} have no mask, and are left out: "
            f"{listed((path.name for path in found.lone_partners), 3)}. If they show only "
            "background, add empty masks. Else list the names to score in data.split_file.",
        )
    if (split := masks.root.parent / _VOC_SPLIT).is_file():
        doubt(
            "ambiguous-split",
            f"all masks in {masks.root} were scored, and VOC keeps those of its training set there "
            f"too. For the validation set, set data.split_file={split}.",
        )
    return found.pairs


def _listed_pairs(found: Pairing, masks: Side, images: Side, file: Path) -> list[Pair]:
    names = dict.fromkeys(line.strip() for line in read_lines(file))
    if not names:
        raise InputError(f"{file} lists no names.\nWrite one a line.")
    if lone := [pair.mask for pair in found.lone_masks if _spellings(pair) & names.keys()]:
        raise pairing.no_partner(lone, masks, images, "Add its picture.")
    pairs = [pair for pair in found.pairs if _spellings(pair) & names.keys()]
    covered = {name for pair in pairs for name in _spellings(pair)}
    if missing := [name for name in names if name not in covered]:
        example = (found.pairs or found.lone_masks)[0].name
        raise InputError(
            f"{file} lists {listed(map(repr, missing), 3)}, and {masks.root} has no such mask.\n"
            f"Write one name a line, such as {example}."
        )
    return pairs


def _spellings(pair: Pair) -> set[str]:
    files = (pair.mask, pair.partner)
    names = {pair.name, *(path.name for path in files), *map(pairing.stem, files)}
    return names | {f"{pair.folder}/{name}" for name in names}


def _refuse_channels(pairs: Sequence[Pair], unpaired: Sequence[Path]) -> None:
    """nnU-Net keeps a file for each channel of a case."""
    others = {(path.parent, pairing.stem(path)): path for path in unpaired}
    for pair in pairs:
        name = pairing.stem(pair.partner)
        second = others.get((pair.partner.parent, name.removesuffix("_0000") + "_0001"))
        if second is not None and name.endswith("_0000") and not pair.name.endswith("_0000"):
            raise InputError(
                f"{pair.partner} and {second} are channels of one case, and a sample is one "
                "picture.\nJoin them in a dataset of your own, or score the saved predictions."
            )


def _unlabelled(
    images: Side, masks: str | None, mask_suffix: str | None, split_file: str | None
) -> DataParts:
    """A further set inherits the keys of the test set's masks, which may not be its own."""
    paths = pairing.files_of(images)
    if masks is not None and Path(masks).expanduser().resolve().is_relative_to(
        images.root.resolve()
    ):
        mask_side = Side(Path(masks).expanduser(), "mask", "data.mask_suffix", mask_suffix)
        found = pairing.pair_files(mask_side, images)
        paths = sorted([*(pair.partner for pair in found.pairs), *found.lone_partners])
    if split_file is not None:
        names = {line.strip() for line in read_lines(split_file)}
        paths = [path for path in paths if {path.name, pairing.stem(path)} & names]
        if not paths:
            raise InputError(
                f"{split_file} lists no picture of {images.root}.\n"
                "Give that set a split_file of its own, or null."
            )
    return DataParts(
        pictures.Pictures(paths, [0] * len(paths)),
        record=pictures.folder_record(images.root, paths),
    )
