"""What tables and array files share: columns that are found by name, in any letter case."""

import fnmatch
import re
from collections import Counter
from pathlib import Path
from typing import Any

from honesteval.core.errors import InputError, listed, unknown
from honesteval.sources.class_names import folded


def header_key(name: str) -> str:
    """`True Label`, `true_label` and `trueLabel` are one name."""
    return re.sub(r"(?<=[^\W\d])[ .-]+(?=[^\W\d])|^\.", "", folded(name))


class Named:
    """`form` is what was found out about the file, for its record."""

    noun = "column"

    def __init__(self, path: Path, names: list[str], form: dict[str, Any]) -> None:
        self.path, self.names, self.form = path, names, form
        self.unnamed: list[str] = []
        self.total: str | None = None  # what to tell the user of a row that sums up the others
        self._counts = Counter(names)
        self._spellings: dict[str, list[str]] = {}
        for name in names:
            self._spellings.setdefault(header_key(name), []).append(name)

    def __contains__(self, name: str) -> bool:
        return header_key(name) in self._spellings

    def find(self, *names: str) -> list[str]:
        """The columns that have any of these names, as the file spells them."""
        keys = dict.fromkeys(map(header_key, names))
        return [found for key in keys for found in self._spellings.get(key, ())]

    def name(self, name: str) -> str:
        """The file's spelling of the one column with this name."""
        found = [name] if self._counts[name] == 1 else self.find(name)
        if not found and (placed := self._by_place(name)):
            return placed
        if not found:
            raise unknown(f"{self.noun} of {self.path}", name, self.names)
        if len(found) > 1:
            places = [f"column{at}" for at, own in enumerate(self.names, 1) if own in found]
            remedy = f"Name one by its place ({listed(places)}), or rename it."
            raise InputError(
                f"{self.path} has {len(found)} {self.noun}s called {name!r}.\n{remedy}"
            )
        return found[0]

    def _by_place(self, name: str) -> str | None:
        """`column3` is the third. It is called by its own name, unless another shares that."""
        found = re.fullmatch(r"column([1-9]\d{0,6})", header_key(name))
        if found is None or int(found[1]) > len(self.names):
            return None
        own = self.names[int(found[1]) - 1]
        return own if self._counts[own] == 1 else found[0]

    def select(self, choice: str) -> list[str]:
        """The columns meant by `a,b` or by a pattern such as `prob_*`."""
        names: list[str] = []
        for part in [choice] if choice in self else choice.split(","):
            pattern = "*" in part and part not in self
            fitting = [n for n in self.names * pattern if fnmatch.fnmatch(n.lower(), part.lower())]
            names += [self.name(name.strip()) for name in fitting or [part]]
        if len(set(names)) < len(names):
            raise InputError(f"{choice!r} names a {self.noun} twice.\nName each once.")
        return names
