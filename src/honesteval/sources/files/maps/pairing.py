"""Pairing the files of two folders by their names. What fits two ways, or none, is an error."""

import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from honesteval._utils.files import file_sha256
from honesteval._utils.text import counted
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed
from honesteval.sources.files import folders, unpacking
from honesteval.sources.files.maps import opening

_OF_LABELS = (
    "(?:gtFine_|gtCoarse_)?(?:label(?:Train)?Ids|instance(?:Train)?Ids)|gt(?:Fine|Coarse)_color"
    "|masks?|gt|seg|segmentation|labels?|ref|reference|truth|target|annotation"
)
_ROLES = f"{_OF_LABELS}|gtFine|gtCoarse|leftImg8bit|preds?|predictions?|predicted|img|image|depth"
_USUAL_SUFFIXES = re.compile(rf"(?:(?:^|[_. -])(?:{_ROLES}|jpe?g|png)){{1,4}}\Z", re.IGNORECASE)
_USUAL_PREFIXES = re.compile(rf"\A(?:(?:{_ROLES})(?:[_. -]|(?=\d))){{1,2}}(?=.)", re.IGNORECASE)
_MARKS_LABELS = re.compile(rf"[_. -](?:{_OF_LABELS})\Z|\A(?:{_OF_LABELS})(?:[_. \d-]|\Z)", re.I)
_CITYSCAPES_EXTRAS = re.compile(r"_(?:gt(?:Fine|Coarse)_color|instance(?:Train)?Ids)\Z", re.I)
_FIRST_CHANNEL = "_0000"  # nnU-Net's
_NOTES = (".json", ".txt", ".csv", ".md", ".xml", ".yaml", ".yml", ".log", ".pkl", "")


@dataclass(frozen=True)
class Side:
    """A folder, or one file, and what messages call its files and the option of their suffix."""

    root: Path
    noun: str
    option: str
    suffix: str | None = None  # only the files whose names end so
    extensions: Sequence[str] = opening.SUFFIXES


@dataclass(frozen=True)
class Pair:
    name: str  # from the mask's file, so that it is the same for every model
    folder: str  # the subfolder of the mask, else of its partner; "" for none
    mask: Path
    partner: Path


@dataclass
class Pairing:
    pairs: list[Pair] = field(default_factory=list)
    lone_masks: list[Pair] = field(default_factory=list)  # their `partner` means nothing
    lone_partners: list[Path] = field(default_factory=list)


@dataclass(frozen=True)
class _Entry:
    path: Path
    folder: tuple[str, ...]
    name: str  # without its suffixes

    @property
    def key(self) -> str:
        return unicodedata.normalize("NFC", _USUAL_PREFIXES.sub("", self.name)).casefold()


def pair_files(masks: Side, partners: Side, cityscapes: str | None = None) -> Pairing:
    """`cityscapes` is "classes" to pass over that data set's colours and instances.

    With "benchmark", its train ids are passed over too, where the label ids lie beside them.
    """
    if masks.root.is_file() and partners.root.is_file():
        name = _entry(masks.root, masks).name or stem(masks.root)
        return Pairing([Pair(name, "", masks.root, partners.root)])
    mask_files, partner_files = _files_of_each(masks, partners)
    ours, theirs = _entries(mask_files, masks), _entries(partner_files, partners)
    if cityscapes is not None and masks.suffix is None:
        ours = _without_extras(ours, cityscapes == "benchmark")
    _refuse_twins(ours, masks)
    by_key = defaultdict(list)
    for entry in ours:
        by_key[entry.key].append(entry)
    pairing, found = Pairing(), dict[_Entry, _Entry]()
    for entry in theirs:
        near = by_key.get(entry.key) or by_key.get(entry.key.removesuffix(_FIRST_CHANNEL), [])
        fitting = _in_fitting_folders(entry, near)
        if len(fitting) > 1:
            raise _two_candidates(fitting, entry.path, masks)
        if not fitting:
            pairing.lone_partners.append(entry.path)
        elif found.setdefault(fitting[0], entry) is not entry:
            raise _two_candidates([found[fitting[0]], entry], fitting[0].path, partners)
    # Frames are numbered anew in the folder of each video.
    names_repeat = len({entry.name for entry in ours}) < len(ours)
    for entry in ours:
        partner = found.get(entry, entry)
        name = "/".join([*entry.folder, entry.name]) if names_repeat else entry.name
        pair = Pair(name, "/".join(entry.folder or partner.folder), entry.path, partner.path)
        (pairing.pairs if entry in found else pairing.lone_masks).append(pair)
    return pairing


def files_of(side: Side) -> list[Path]:
    """Those that are read, where there is nothing to pair them with."""
    return [entry.path for entry in _entries(_files(side), side)]


def no_partner(paths: Sequence[Path], own: Side, other: Side, remedy: str) -> InputError:
    more = f", nor have {len(paths) - 1:,} more ({listed(p.name for p in paths[1:4])})"
    return InputError(
        f"the {own.noun} {paths[0]} has no {other.noun} in {other.root}"
        f"{more if len(paths) > 1 else ''}.\n{remedy} If the names end in a suffix that is not "
        f"usual, give it as {own.option} or {other.option}."
    )


def stem(path: Path) -> str:
    return Path(re.sub(r"\.gz\Z", "", path.name, flags=re.IGNORECASE)).stem


def content_sha256(root: Path, paths: Iterable[Path]) -> str:
    """Of one file; or of what `sha256sum` prints for these files of a folder, sorted by name."""
    if root.is_file():
        return file_sha256(root)
    names = sorted(path.relative_to(root).as_posix() for path in paths)
    listing = "".join(f"{file_sha256(root / name)}  {name}\n" for name in names)
    return hashlib.sha256(listing.encode(errors="surrogateescape")).hexdigest()


def _files_of_each(masks: Side, partners: Side) -> tuple[list[Path], list[Path]]:
    """One folder may lie inside the other, or hold both kinds of file."""
    ours, theirs = _files(masks), _files(partners)
    our_root, their_root = masks.root.resolve(), partners.root.resolve()
    if our_root == their_root:
        are_masks = {path.name for path in ours if _is_mask_among_others(path, masks, partners)}
        if not are_masks:
            raise InputError(
                f"{masks.root} is to hold both {masks.noun}s and {partners.noun}s, and no name "
                f"marks a {masks.noun}.\nName two folders, or give the suffix as {masks.option}."
            )
        ours = [path for path in ours if path.name in are_masks]
        theirs = [path for path in theirs if path.name not in are_masks]
    elif our_root.is_relative_to(their_root):
        inner = partners.root / our_root.relative_to(their_root)
        theirs = [path for path in theirs if not path.is_relative_to(inner)]
    elif their_root.is_relative_to(our_root):
        inner = masks.root / their_root.relative_to(our_root)
        ours = [path for path in ours if not path.is_relative_to(inner)]
    return ours, theirs


def _files(side: Side) -> list[Path]:
    if side.root.is_file():
        return [side.root]
    if not side.root.is_dir():
        raise InputError(f"{side.root} does not exist.\nName the folder of the {side.noun}s.")
    with unpacking.readable(side.root):
        return list(folders.files_below(side.root))


def _is_mask_among_others(path: Path, masks: Side, partners: Side) -> bool:
    if masks.suffix is not None:
        return _without_suffix(path, masks.suffix) is not None
    if partners.suffix is not None and _without_suffix(path, partners.suffix) is not None:
        return False
    return _MARKS_LABELS.search(stem(path)) is not None


def _without_suffix(path: Path, suffix: str) -> str | None:
    """The suffix may be given with the file's extension, or without."""
    for name in (stem(path), path.name):
        if name.lower().endswith(suffix.lower()):
            return name[: len(name) - len(suffix)].rstrip("_. -")
    return None


def _entry(path: Path, side: Side) -> _Entry:
    folder = () if path == side.root else path.parent.relative_to(side.root).parts
    own = _without_suffix(path, side.suffix) if side.suffix else None
    name = _USUAL_SUFFIXES.sub("", stem(path) if own is None else own)
    if not name and folder:  # such as case_07/segmentation.nii.gz
        return _Entry(path, folder[:-1], folder[-1])
    return _Entry(path, folder, name or stem(path))


def _entries(paths: list[Path], side: Side) -> list[_Entry]:
    if side.suffix is not None:
        paths = [path for path in paths if _without_suffix(path, side.suffix) is not None]
    read = [path for path in paths if path.name.lower().endswith(tuple(side.extensions))]
    # Such as the probabilities that nnU-Net saves beside each map.
    accounted_for = {(path.parent, stem(path)) for path in read}
    others = [
        path
        for path in paths
        if path.suffix.lower() not in _NOTES and (path.parent, stem(path)) not in accounted_for
    ]
    if not read:
        if others and side.extensions == opening.SUFFIXES:
            opening.open_map(others[0])  # which says best what is wrong with it
        ending = f" whose names end in {side.suffix!r}" if side.suffix else ""
        raise InputError(
            f"{side.root} holds no {side.noun}s{ending}.\n"
            f"These endings are read: {', '.join(side.extensions)}"
        )
    if others:
        doubt(
            "skipped-files",
            f"{side.root} has {counted(len(others), 'file')} of a kind that is not read as a "
            f"{side.noun}: {listed(path.relative_to(side.root) for path in others)}. Convert "
            "those that are samples, and move the others out.",
        )
    return [_entry(path, side) for path in read]


def _without_extras(entries: list[_Entry], prefers_label_ids: bool) -> list[_Entry]:
    kept = [entry for entry in entries if not _CITYSCAPES_EXTRAS.search(stem(entry.path))]
    if prefers_label_ids:
        counts = Counter((entry.folder, entry.key) for entry in kept)
        kept = [
            entry
            for entry in kept
            if counts[entry.folder, entry.key] == 1 or not is_named(entry.path, "labelTrainIds")
        ]
    # One that stands alone is a sample, and must not vanish.
    covered = {(entry.folder, entry.key) for entry in kept}
    alone = [entry for entry in entries if (entry.folder, entry.key) not in covered]
    if alone:
        raise InputError(
            f"{alone[0].path} holds colours or instances, and no _labelIds file lies beside it.\n"
            "Add that file, or move this one out."
        )
    return kept


def is_named(path: Path, suffix: str) -> bool:
    return stem(path).lower().endswith(suffix.lower())


def _refuse_twins(entries: list[_Entry], side: Side) -> None:
    first: dict[tuple[tuple[str, ...], str], _Entry] = {}
    for entry in entries:
        if (twin := first.setdefault((entry.folder, entry.key), entry)) is not entry:
            raise _two_candidates([twin, entry], repr(entry.name), side)


def _in_fitting_folders(entry: _Entry, candidates: list[_Entry]) -> list[_Entry]:
    """The same subfolder; else one that only lies deeper, as where predictions are kept flat."""
    same = [other for other in candidates if other.folder == entry.folder]
    return same or [other for other in candidates if _end_alike(other.folder, entry.folder)]


def _end_alike(first: Sequence[str], second: Sequence[str]) -> bool:
    return all(a == b for a, b in zip(reversed(first), reversed(second), strict=False))


def _two_candidates(entries: Sequence[_Entry], of: object, side: Side) -> InputError:
    first, second = (entry.path for entry in entries[:2])
    remedy = f"Move one out, or give the suffix of those that are meant as {side.option}."
    if is_named(first, "labelIds") and is_named(second, "labelTrainIds"):
        key = "data.label_map" if side.option.startswith("data.") else "label_map"
        remedy = (
            f"For Cityscapes' 19 classes, set {key}=cityscapes. For others, give the suffix of the "
            f"files that are meant as {side.option}."
        )
    elif first.parent != second.parent:
        remedy = "Lay both folders out with the same subfolders, or name one subfolder."
    return InputError(f"{first} and {second} could each be the {side.noun} of {of}.\n{remedy}")
