"""Opening users' files, gzipped or not, within limits on what they unpack to."""

import contextlib
import gzip
import re
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from honesteval._utils.files import PathLike
from honesteval.core.errors import InputError

GIB = 2**30
# Predictions pack to a fifth or so; a gzip file that swells far more is refused before it is read.
MAX_SWELLING, ALWAYS_UNPACKED = 250, GIB // 4


def existing(path: PathLike) -> Path:
    file = Path(path).expanduser()
    if file.is_file():
        return file
    if not file.exists():
        found = "does not exist"
    else:
        found = "is a folder" if file.is_dir() else "is no file"
    raise InputError(f"{file} {found}.\nName a file that is saved on disk.")


def first_bytes(path: Path, count: int = 64) -> bytes:
    """Of the content, so through gzip."""
    with readable(path), (gzip.open if is_gzipped(path) else open)(path, "rb") as file:
        head = file.read(count)
    if head.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the data.\nRun: git lfs pull")
    return head


def members(path: Path) -> list[str]:
    """The names in a zip archive, which npz, xlsx and tensor files are."""
    with zipfile.ZipFile(path) as archive:
        return archive.namelist()


def suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def refuse_above(size: int, limit: int, path: Path) -> None:
    if size > limit:
        raise InputError(
            f"{path} unpacks to more than {limit / GIB:.3g} GiB, the limit for it.\nSplit it, "
            "unzip it, or save scores as npy, which is read in place at any size."
        )


@contextlib.contextmanager
def unpacked(path: Path, limit: int) -> Iterator[Path]:
    """The file, or a scratch copy of what it unzips to. A fault in reading it is an InputError."""
    with readable(path), contextlib.ExitStack() as stack:
        plain = path
        if is_gzipped(path):
            plain = Path(stack.enter_context(tempfile.TemporaryDirectory()), "unpacked")
            most = min(limit, max(ALWAYS_UNPACKED, MAX_SWELLING * path.stat().st_size))
            with gzip.open(path) as source, plain.open("wb") as copy:
                while block := source.read(2**22):
                    refuse_above(source.tell(), most, path)
                    copy.write(block)
        if first_bytes(plain).startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(plain) as archive:
                refuse_above(sum(item.file_size for item in archive.infolist()), limit, path)
        yield plain


@contextlib.contextmanager
def readable(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(
            f"{path} does not fit into the free memory.\nSplit it, or save each array as an npy "
            "file, which is read in place."
        ) from error
    except NotImplementedError as error:  # such as a rare way of packing
        raise InputError(
            f"{path} is saved in a way that cannot be read ({error!s:.120}).\n"
            "Save it again with the usual settings."
        ) from error
    except Exception as error:  # the libraries fail in many ways on a cut or corrupt file
        if isinstance(error, OSError) and error.errno and error.strerror:
            raise InputError(
                f"{path} cannot be read: {error.strerror}.\nCheck the file and the disk."
            ) from error
        cause = re.split(r"\. |\n", str(error))[0][:120] or type(error).__name__
        raise InputError(
            f"{path} is truncated or damaged ({cause}).\nCopy or save it again."
        ) from error


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(3) == b"\x1f\x8b\x08"
