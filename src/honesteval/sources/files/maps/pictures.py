"""Maps in PNG, TIFF and BMP files: the numbers that are stored, and never the colours shown."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageSequence, UnidentifiedImageError

from honesteval.core.arrays import Array
from honesteval.core.errors import InputError
from honesteval.sources.files.maps.map_file import MapFile, refuse_oversized, sides

MAX_PIXELS = 170_000_000  # just under where Pillow itself refuses
_FORMATS = ("PNG", "TIFF", "BMP")
_TYPES = {"I;16": np.uint16, "I;16B": np.uint16, "I;16L": np.uint16, "I": np.int32, "F": np.float32}
_ONE_BYTE = ("1", "L", "P", "LA", "RGB", "RGBA")
_TAGS = ExifTags.Base
_SIGNED, _WHITE_IS_ZERO = 2, 0  # values of TIFF's SampleFormat and PhotometricInterpretation
_PNG_DEPTH = 24  # the place of the bits a sample in the header
_PLAIN = "Save it as a grey PNG of 8 or 16 bits, or as npy."


def open_picture_map(path: Path, head: bytes, content: bytes | None) -> MapFile:
    """A TIFF of several pages is a volume, with the pages on its first axis."""
    with _opened(path, content) as picture:
        pages, shape = getattr(picture, "n_frames", 1), (picture.height, picture.width)
        refuse_oversized(shape, path, MAX_PIXELS)
        refuse_oversized((pages, *shape), path)
        if pages > 1 and picture.format != "TIFF":
            raise InputError(f"{path} is an animation.\nSave a volume as TIFF, npy or NIfTI.")
        if "jpeg" in str(picture.info.get("compression")):
            raise lossy(path)
        dtype = _stored_type(picture, head, path)
        palette = picture.palette.tobytes() if picture.format == "PNG" and picture.palette else None
        if picture.format == "PNG":
            picture.verify()  # decoding does not look at the checksums of the pixels
    return MapFile(
        path=path,
        shape=(pages, *shape) if pages > 1 else shape,
        dtype=dtype,
        decode=lambda: _decode(path, content),
        palette=palette,
    )


@contextlib.contextmanager
def _opened(path: Path, content: bytes | None) -> Iterator[Any]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow's notes on size and odd tags
            file = path if content is None else io.BytesIO(content)
            with Image.open(file, formats=_FORMATS) as picture:
                yield picture
    except Image.DecompressionBombError as error:
        raise InputError(f"{path} has over {MAX_PIXELS:,} pixels.\nCut it into tiles.") from error
    except UnidentifiedImageError as error:
        raise InputError(
            f"{path} is damaged, or has pixels of a type that is not read, as a TIFF of 64 bits "
            f"has.\n{_PLAIN}"
        ) from error


def _stored_type(picture: Any, head: bytes, path: Path) -> np.dtype:
    tags = getattr(picture, "tag_v2", {})
    bits = head[_PNG_DEPTH] if picture.format == "PNG" else tags.get(_TAGS.BitsPerSample, [8])[0]
    if picture.mode in _TYPES:
        return np.dtype(_TYPES[picture.mode])
    if picture.mode not in _ONE_BYTE:
        raise _is_colour(path)
    # Pillow would stretch these to 0..255, or keep only their upper byte.
    if picture.mode not in ("1", "P") and bits != 8:
        raise InputError(
            f"{path} has {picture.mode} pixels of {bits} bits a channel, whose values would change "
            f"in reading.\n{_PLAIN}"
        )
    return np.dtype(np.int8 if tags.get(_TAGS.SampleFormat, [1])[0] == _SIGNED else np.uint8)


def _decode(path: Path, content: bytes | None) -> Array:
    with _opened(path, content) as picture:
        size, mode, pages = picture.size, picture.mode, []
        for page in ImageSequence.Iterator(picture):
            if (page.size, page.mode) != (size, mode):
                raise InputError(
                    f"the pages of {path} are no volume: one has {sides(size[::-1])} pixels of "
                    f"mode {mode}, and another {sides(page.size[::-1])} of {page.mode}.\n"
                    "Save it without thumbnails or a pyramid."
                )
            pages.append(_stored_values(page, path))
    return pages[0] if len(pages) == 1 else np.stack(pages)


def _stored_values(page: Any, path: Path) -> Array:
    if page.getexif().get(_TAGS.Orientation) in range(2, 9):
        raise InputError(
            f"{path} has an EXIF tag that turns or flips it, which only some programs heed.\n"
            "Save it as it should lie, without the tag."
        )
    values = np.array(page)
    if getattr(page, "tag_v2", {}).get(_TAGS.PhotometricInterpretation) == _WHITE_IS_ZERO:
        # Pillow inverts them for display. tifffile marks every boolean array so.
        values = ~values if page.mode in ("1", "L") else values
    if values.ndim == 2:
        return values
    if page.mode.endswith("A"):
        values, alpha = values[..., :-1], values[..., -1]
        if alpha.min() != alpha.max():
            raise InputError(
                f"{path} has transparent parts, so its labels may be in the alpha channel.\n"
                "Save the class indices as a grey or a palette PNG."
            )
    if (values != values[..., :1]).any():
        raise _is_colour(path)
    return values[..., 0].copy()


def lossy(path: Path) -> InputError:
    return InputError(
        f"{path} is a JPEG picture, whose compression changes labels along every edge.\n"
        "Save the masks as PNG, from their source."
    )


def _is_colour(path: Path) -> InputError:
    return InputError(
        f"{path} is a colour picture, and which class a colour stands for is not known.\n"
        "Save the class indices as a grey or a palette PNG."
    )
