"""Folders of pictures, read with Pillow alone."""

import contextlib
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed
from honesteval.core.predictions.hashing import content_hash
from honesteval.sources.class_names import match_classes
from honesteval.sources.files.folders import entries, files_below
from honesteval.sources.files.maps.pictures import MAX_PIXELS
from honesteval.sources.parts import DataParts, ModelParts

SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".webp",
    ".ppm",
    ".pgm",
)
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")


def open_picture(path: Path, content: bytes | None = None) -> Image.Image:
    """As a viewer shows it, in RGB: turned by its EXIF tag, and without its alpha channel.

    With the picture's `content`, `path` merely names it.
    """
    with stored_picture(path, content) as picture:
        return as_shown(picture)


@contextlib.contextmanager
def stored_picture(path: Path, content: bytes | None = None) -> Iterator[Image.Image]:
    """Not yet decoded. A fault in the block is an error that names the file."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")  # its notes on size and palettes
            # Given a path, Pillow maps a turned TIFF into memory with its sides swapped.
            with (
                path.open("rb") if content is None else io.BytesIO(content) as file,
                Image.open(file, formats=_FORMATS) as picture,
            ):
                if picture.width * picture.height > MAX_PIXELS:
                    raise Image.DecompressionBombError
                yield picture
    except Image.DecompressionBombError as error:
        raise InputError(f"{path} has over {MAX_PIXELS:,} pixels.\nScale it down.") from error
    except UnidentifiedImageError as error:
        raise InputError(
            f"the picture {path} cannot be read (its format is not known).\n"
            "Replace it, or move it out."
        ) from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise InputError(
            f"the picture {path} cannot be read ({error}).\nReplace it, or move it out."
        ) from error


def as_shown(picture: Image.Image) -> Image.Image:
    upright = ImageOps.exif_transpose(picture)
    # Pillow gives a 16-bit PGM the mode of 32 bits.
    deep_pgm = picture.format == "PPM" and picture.mode == "I"
    if deep_pgm or upright.mode.startswith("I;16"):  # convert() would clip, not scale
        values = np.asarray(upright)
        if 0 < values.max() < 2**12:
            doubt(
                "preprocessing",
                "some 16-bit pictures use 12 bits or fewer, as scans and micrographs do. They were "
                "read by their top 8 bits, which leaves them nearly black. Save them scaled as in "
                "training, or read them in a dataset of your own.",
            )
        upright = Image.fromarray((values >> 8).astype(np.uint8))
    elif upright.mode in ("I", "F"):
        raise ValueError("32-bit pixels have no agreed range")
    return upright.convert("RGB")


@dataclass(frozen=True)
class Pictures:
    paths: Sequence[Path]
    labels: Sequence[int]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Image.Image, int]:
        return open_picture(self.paths[index]), self.labels[index]


def image_folder(
    path: str, model: ModelParts, class_names: Sequence[str] | None = None, labelled: bool = True
) -> DataParts:
    """A folder for each class. Samples are numbered in the order of their paths."""
    root = Path(path).expanduser()
    if not root.is_dir():
        raise InputError(f"{root} is not a folder.\nSet data.path to a folder of class folders.")
    files = list(files_below(root))
    paths = [file for file in files if file.suffix.lower() in SUFFIXES]
    if others := [file.relative_to(root) for file in files if file.suffix.lower() not in SUFFIXES]:
        doubt(
            "skipped-files",
            f"{len(others):,} files in {root} are not pictures, and are left out: "
            f"{listed(others)}. Convert those that are samples, and move the others out.",
        )
    if not paths:
        raise InputError(
            f"{root} holds no pictures.\nThese endings are read: {', '.join(SUFFIXES)}"
        )
    if broken := [file.relative_to(root) for file in paths if not file.exists()]:
        raise InputError(
            f"{len(broken):,} pictures in {root} are links to nothing ({listed(broken, 3)}).\n"
            "Fetch the files that they stand for, or move them out."
        )
    record = folder_record(root, paths)
    if not labelled:
        return DataParts(Pictures(paths, [0] * len(paths)), record=record)
    if loose := [file.name for file in paths if file.parent == root]:
        raise InputError(
            f"{len(loose):,} pictures in {root} are in no class folder ({listed(loose, 3)}).\n"
            "Put each in a folder named for its class."
        )
    folders = [entry.name for entry in entries(root) if entry.is_dir()]
    indices, names = _classes(folders, class_names or model.labels, bool(class_names))
    labels = [indices[file.relative_to(root).parts[0]] for file in paths]
    parts = DataParts(Pictures(paths, labels), class_names=names, labels=np.array(labels))
    # As pairs, since the value of a key such as `pass` would be masked as a secret.
    parts.record = {**record, "folders": list(indices.items())}
    return parts


def folder_record(root: Path, paths: Sequence[Path]) -> dict[str, Any]:
    """For the provenance: the folder, and a hash of these files' names and sizes."""
    listing = [f"{path.relative_to(root).as_posix()} {path.stat().st_size}" for path in paths]
    return {"path": str(root.absolute()), "content": f"{content_hash(listing):016x}"}


def _classes(
    folders: list[str], known: Sequence[str] | None, declared: bool
) -> tuple[dict[str, int], Sequence[str] | None]:
    """Each folder's class index, and the names of all classes if the folders settle them."""
    by_order = {folder: index for index, folder in enumerate(folders)}
    numbered = all(folder.isdecimal() for folder in folders)
    if known is None and not numbered:
        return by_order, folders
    synsets = all(re.fullmatch(r"n\d{8}", folder) for folder in folders)
    if synsets and not declared and len(folders) == len(known or ()):
        return by_order, known  # ImageNet's classes are numbered in the order of their synsets
    indices = match_classes(folders, known, "class folders")
    if known is None and sorted(indices) != indices:
        doubt(
            "ambiguous-classes",
            "the class folders are taken as class numbers, so 10 comes after 9. A model trained "
            "with torchvision's ImageFolder has 10 after 1: if so, set data.class_names in "
            "that order.",
        )
    return dict(zip(folders, indices, strict=True)), known
