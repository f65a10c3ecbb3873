"""Sound files of kinds that hold neither a table nor arrays, so that a refusal can name them."""

import re
from collections.abc import Collection
from pathlib import Path

from honesteval.core.errors import InputError
from honesteval.sources.files import unpacking

_MAPS = (
    "To score a mask or a depth map, give --labels and --task segmentation, instance_segmentation "
    "or pixel_regression."
)
_PICTURES = f"{_MAPS} To run a model on pictures, set data=image_folder or data=mask_folder."
_CONVERT = "Save each mask as NIfTI or PNG, and give --task segmentation."
_MODEL = "Run the model, and give the file of its predictions."
_EXPORT = "Save it as CSV or Parquet, or as arrays with numpy.savez."
_UNPACK = "Unpack it; only gzip is read as it is."
# How the file starts, what it is, and the remedy.
_SIGNATURES = (
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II[*+]\0|MM\0[*+]|RIFF....WEBP", "a picture", _PICTURES),
    (rb"BM....\0\0\0\0|P[2356]\r?\n(#[^\n]*\n)*\d+ \d+\s+\d+\s", "a picture", _PICTURES),
    (rb".{344}n[+i]1\0|.{4}n[+i]2\0", "a NIfTI volume", _MAPS),
    (rb".{128}DICM", "a DICOM picture", _CONVERT),
    (rb"NRRD000\d|ObjectType = Image", "an NRRD or MetaImage volume", _CONVERT),
    (rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a]", "an ONNX model", _MODEL),
    (rb"MATLAB \d\.\d MAT-file", "a MATLAB file", _EXPORT),
    (rb"\x89HDF", "an HDF5 file", _EXPORT),
    (rb"ARROW1\0|FEA1.{0,8}\0", "an Arrow or Feather file", _EXPORT),
    (rb"SQLite format 3\0", "an SQLite database", _EXPORT),
    (rb"(RDX[23]\n)?X\n\0\0\0", "an R data file", _EXPORT),
    (rb"%PDF-", "a PDF document", _EXPORT),
    (rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|.{257}ustar[\0 ]", "an archive", _UNPACK),
    (rb"(?i:(%[^\n]*\n|\s)*@relation\s)", "an ARFF file", _EXPORT),
)


def refuse_other_format(path: Path) -> None:
    head = unpacking.first_bytes(path, 2**14)  # an ARFF file may open with pages of comments
    for signature, kind, remedy in _SIGNATURES:
        if re.match(signature, head, re.DOTALL):
            raise InputError(f"{path} is {kind}, which is not read as a table or arrays.\n{remedy}")


def refuse_saved_program(members: Collection[str], path: Path) -> None:
    """`members` are the names in a zip archive, which torch's programs are as its tensors are."""
    names = {name.rpartition("/")[2] for name in members}
    if names & {"archive_format", "serialized_exported_program.json"}:
        raise InputError(f"{path} is a torch.export program, not a table or arrays.\n{_MODEL}")
    if "constants.pkl" in names:
        raise InputError(f"{path} is a TorchScript program, not a table or arrays.\n{_MODEL}")


def refuse_coco(keys: Collection[str], path: Path) -> None:
    """`keys` are those of the first JSON object in the file."""
    are_annotations = "images" in keys and "annotations" in keys
    is_located = any(key in keys for key in ("bbox", "segmentation", "keypoints"))
    if are_annotations or (is_located and "image_id" in keys and "category_id" in keys):
        raise InputError(
            f"{path} holds COCO {'annotations' if are_annotations else 'detections'}, and a table "
            "has one row a sample.\nScore COCO results with --task detection, and give their "
            "annotations as --labels."
        )


def refuse_weka_listing(text: str, path: Path) -> None:
    """Its column `error` is blank in the right rows, so spaces do not tell the cells apart."""
    if re.search(r"(?m)^ *inst#,? +actual,? +predicted,? +error", text[: 2**14]):
        raise InputError(
            f"{path} is Weka's plain listing of predictions, whose columns have no delimiter.\n"
            "In Weka, choose CSV under 'Output predictions'."
        )
