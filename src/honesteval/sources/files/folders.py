"""The files below a folder, in the order of their paths and without what systems leave there."""

from collections.abc import Iterator
from pathlib import Path

_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx")


def entries(folder: Path) -> list[Path]:
    visible = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
    return sorted((e for e in visible if e.name.lower() not in _CLUTTER), key=lambda e: e.name)


def files_below(folder: Path) -> Iterator[Path]:
    for entry in entries(folder):
        yield from files_below(entry) if entry.is_dir() else [entry]
