"""One map in a file: the stored numbers come back, or an error names the file."""

import gzip
import io
import os
import random
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from honesteval import InputError
from honesteval.sources.files.maps.nifti import refuse_other_grid
from honesteval.sources.files.maps.opening import open_map

nibabel = pytest.importorskip("nibabel", reason="the medical extra is not installed")

ROUNDS = 40 * int(os.environ.get("HONESTEVAL_FUZZ", 1))
LABELS = np.array([[0, 1, 2], [3, 0, 255]], np.uint8)
DEEP = LABELS.astype(np.uint16) * 257
VOLUME = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
AFFINE = np.diag([0.5, 0.75, 3.0, 1.0])


def picture(values, format="PNG", palette=None, **options):
    image = values if isinstance(values, Image.Image) else Image.fromarray(values)
    if palette is not None:
        image.putpalette(palette)
    image.save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


def pages(*maps, format="TIFF", **options):
    rest = list(map(Image.fromarray, maps[1:]))
    return picture(maps[0], format, save_all=True, append_images=rest, **options)


def array(values):
    np.save(buffer := io.BytesIO(), values)
    return buffer.getvalue()


def nifti(values, affine=AFFINE, kind=nibabel.Nifti1Image, dtype=None, **fields):
    """`fields` are written over the finished header."""
    data = kind(values, affine, dtype=dtype or values.dtype).to_bytes()
    size = kind.header_class.sizeof_hdr
    header = kind.header_class(data[:size], check=False)
    for name, value in fields.items():
        header[name] = value
    return header.binaryblock + data[size:]


def png(width, height, bits, colour_type, rows):
    """Of the kinds that Pillow does not write."""

    def chunk(name, data):
        return (
            struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        )

    header = struct.pack(">IIBBBBB", width, height, bits, colour_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    )


def white_is_zero(data):
    """The same stored pixels under TIFF's other photometric interpretation."""
    entry = struct.pack("<HHI", 262, 3, 1)
    assert data.count(entry + b"\1") == 1
    return data.replace(entry + b"\1", entry + b"\0")


def turned():
    exif = Image.Exif()
    exif[0x0112] = 3
    return exif


def flipped_byte(data, place):
    return data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]


def opened(tmp_path, data, name="mask"):
    (tmp_path / name).write_bytes(data)
    return open_map(tmp_path / name)


SOUND = {
    "grey": (picture(LABELS), LABELS),
    "palette": (picture(LABELS, palette=random.Random(0).randbytes(768)), LABELS),
    "palette of 2 bits": (picture(LABELS % 4, palette=bytes(range(12)), bits=2), LABELS % 4),
    "1 bit": (picture(LABELS > 1), LABELS > 1),
    "16 bits": (picture(DEEP), DEEP),
    "grey as RGB": (picture(Image.fromarray(LABELS).convert("RGB")), LABELS),
    "grey as RGBA": (picture(Image.fromarray(LABELS).convert("RGBA")), LABELS),
    "bmp": (picture(LABELS, "BMP"), LABELS),
    "tiff of 32 bits": (picture(DEEP.astype(np.int32) - 1, "TIFF"), DEEP.astype(int) - 1),
    "big-endian tiff": (picture(DEEP.astype(">u2") // 2, "TIFF"), DEEP // 2),
    "tiff of floats": (picture(LABELS.astype(np.float32), "TIFF"), LABELS),
    "tiff with white as 0": (white_is_zero(picture(LABELS, "TIFF")), LABELS),
    "boolean tiff with white as 0": (white_is_zero(picture(LABELS > 1, "TIFF")), LABELS > 1),
    "pages": (pages(*VOLUME), VOLUME),
    "packed pages": (pages(*VOLUME, compression="tiff_lzw"), VOLUME),
    "npy": (array(np.asfortranarray(VOLUME).astype(">i8")), VOLUME),
    "npy with unit axes": (array(LABELS[None, :, :, None] > 1), LABELS > 1),
    "nifti": (nifti(VOLUME), VOLUME),
    "packed nifti": (gzip.compress(nifti(VOLUME), mtime=0), VOLUME),
    "nifti 2": (nifti(VOLUME, kind=nibabel.Nifti2Image), VOLUME),
    "nifti of floats": (nifti(VOLUME.astype(np.float32)), VOLUME),
    "nifti with a slope": (nifti(VOLUME, scl_slope=2, scl_inter=1), 2 * VOLUME + 1),
    "nifti scaled to fill its type": (nifti(VOLUME.astype(float), dtype=np.uint8), VOLUME),
    "nifti with unit axes": (nifti(VOLUME[..., None, None]), VOLUME),
}


@pytest.mark.parametrize("name", SOUND)
def test_the_stored_numbers_come_back(tmp_path, name):
    data, expected = SOUND[name]
    mask = opened(tmp_path, data)
    labels = mask.labels()
    assert mask.shape == expected.shape and labels.dtype.kind in "iu" and labels.dtype.isnative
    np.testing.assert_array_equal(labels, expected)


COLOURS = np.stack([LABELS, LABELS, LABELS // 2], axis=-1)
STORED = gzip.compress(nifti(VOLUME), compresslevel=0, mtime=0)
BAD = {
    "colours": (picture(COLOURS), "is a colour picture"),
    "labels in alpha": (picture(np.stack([LABELS * 0, LABELS], axis=-1)), "alpha channel"),
    "jpeg": (picture(LABELS, "JPEG"), "is a JPEG picture"),
    "jpeg in a tiff": (picture(LABELS, "TIFF", compression="jpeg"), "is a JPEG picture"),
    "gif": (picture(LABELS, "GIF"), "is no PNG, TIFF"),
    "grey of 2 bits": (png(4, 1, 2, 0, [b"\x1b"]), "2 bits a channel"),
    "RGB of 16 bits": (png(1, 1, 16, 2, [b"\0\3" * 3]), "16 bits a channel"),
    "exif": (picture(LABELS, exif=turned()), "EXIF tag"),
    "exif in a tiff": (picture(LABELS, "TIFF", exif=turned()), "EXIF tag"),
    "animation": (pages(*VOLUME, format="PNG"), "is an animation"),
    "thumbnail": (pages(LABELS, LABELS[:1]), "are no volume"),
    "cut png": (picture(LABELS)[:-20], "damaged"),
    "changed png": (flipped_byte(picture(LABELS, compress_level=0), 50), "damaged"),
    "huge png": (png(10**5, 10**5, 8, 0, [b""]), "170,000,000"),
    "empty": (b"", "is empty"),
    "scores": (array(np.full((2, 2), 0.25)), "holds 0.25, which is no label"),
    "nan": (array(np.full((2, 2), np.nan)), "holds nan"),
    "objects": (array(np.array([[None]])), "no plain numbers"),
    "cut nifti": (nifti(VOLUME)[:-1], "truncated"),
    "changed nifti": (flipped_byte(STORED, len(STORED) - 12), "damaged"),
    "huge nifti": (nifti(VOLUME, dim=[3, 30000, 30000, 30000, 1, 1, 1, 1]), "the limit is"),
    "one-hot nifti": (nifti(np.stack([VOLUME] * 2, axis=-1)), "no one image or volume"),
    "probabilities in bytes": (nifti(VOLUME, scl_slope=1 / 255, scl_inter=0), "is no label"),
    "no spacing": (nifti(VOLUME, sform_code=0, pixdim=[1] + [0] * 7), "no size"),
}


@pytest.mark.parametrize("name", BAD)
def test_what_is_no_mask_is_refused_by_name(tmp_path, name):
    data, cause = BAD[name]
    with pytest.raises(InputError, match=cause) as refusal:
        opened(tmp_path, data, "my_mask").labels()
    assert "my_mask" in str(refusal.value) and "\n" in str(refusal.value)


@pytest.mark.parametrize(
    ("data", "spacing"),
    [
        (nifti(VOLUME), (0.5, 0.75, 3)),
        (nifti(VOLUME, xyzt_units=1 + 8), (500, 750, 3000)),  # metres and seconds
        (nifti(VOLUME, xyzt_units=3), (0.0005, 0.00075, 0.003)),
        (nifti(VOLUME, AFFINE[[2, 0, 1, 3]]), (0.5, 0.75, 3)),
        (nifti(VOLUME, sform_code=0, qform_code=1), (0.5, 0.75, 3)),
        (nifti(VOLUME[:, :, :1]), (0.5, 0.75)),
        (nifti(VOLUME[:1]), (0.75, 3)),
    ],
    ids=range(7),
)
def test_spacing_is_in_millimetres_along_the_maps_axes(tmp_path, data, spacing):
    grid = opened(tmp_path, data).grid
    assert grid.spacing == pytest.approx(spacing) and grid.fault is None


def test_a_header_that_contradicts_itself_says_so(tmp_path):
    grid = opened(tmp_path, nifti(VOLUME, pixdim=[1] * 8)).grid
    assert grid.spacing == (0.5, 0.75, 3) and "1 x 1 x 1 by its pixdim" in grid.fault


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (np.diag([-1, 1, 1, 1]), "orientation: RAS and LAS"),
        (np.diag([1, 1, 1.01, 1]), "spacing"),
        (nibabel.affines.from_matvec(nibabel.eulerangles.euler2mat(0.05)), "tilted"),
        (nibabel.affines.from_matvec(np.eye(3), [0.5, 0, 0]), "origin, by 0.5 mm"),
        (nibabel.affines.from_matvec(np.eye(3) * 1.00001, [0.001, 0, 0]), None),
    ],
    ids=range(5),
)
def test_grids_must_agree_but_for_rounding(tmp_path, change, cause):
    first = opened(tmp_path, nifti(VOLUME), "first")
    second = opened(tmp_path, nifti(VOLUME, change @ AFFINE), "second")
    if cause is None:
        refuse_other_grid(first, second)
        return
    with pytest.raises(InputError, match=f"first and .*second differ in .*{cause}"):
        refuse_other_grid(first, second)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SOUND)
def test_damaged_files(tmp_path, name):
    """They end in a map or an InputError, and where there is a checksum, in the right map."""
    rng, (whole, expected) = random.Random(name), SOUND[name]
    for _ in range(ROUNDS):
        data = bytearray(whole)
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(len(data))
            piece = rng.choice([b"\0", b"\xff", b"\0" * 4, b"\xff\x7f", rng.randbytes(1)])
            data[start : start + rng.choice([len(piece)] * 5 + [0, 9])] = piece
        try:
            mask = opened(tmp_path, data[: rng.choice([None] * 9 + [rng.randrange(len(data))])])
            if np.prod(mask.shape) > 10**6:
                continue  # under the limit, and only slow
            labels = mask.labels()
        except InputError:
            continue
        assert labels.shape == mask.shape and labels.dtype.kind in "iu"
        if whole.startswith((b"\x89PNG", b"\x1f\x8b")):
            np.testing.assert_array_equal(labels, expected)
