"""Numbers as people write them."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from honesteval.core.arrays import Floats

# Where a number should stand, these say that there is none. Among words they are words.
MISSING = ("", "na", "n/a", "nan", "-nan", "none", "null", "<na>", "#n/a", "?", "-", ".")
_PLAIN = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_SPACES = "[ '’\u00a0\u202f\u2009]"
_EITHER = r"^[-+−]?[1-9]\d{0,2}[.,]\d{3} ?%?$"  # 1,234 and 1.234


def parse(cells: Any, decimal: str = ".") -> Floats:
    """Text as numbers, with NaN wherever a cell holds none."""
    try:
        return floats(cells if decimal == "." else with_points(cells))
    except pa.ArrowInvalid:
        pass
    cells = pc.replace_substring(cells, "−", "-")
    cells = pc.replace_substring_regex(
        cells, r"^(?:\((\d.*)\)|(\d.*)-)$", r"-\1\2"
    )  # as in accounts
    percent = np.asarray(pc.ends_with(cells, "%"))
    cells = pc.replace_substring_regex(cells, f"{_SPACES}?%$", "")
    marks = f"({_SPACES}|{re.escape(',' if decimal == '.' else '.')})"
    grouped = rf"^[-+]?[1-9]\d{{0,2}}({marks}\d{{3}})+({re.escape(decimal)}\d*)?$"
    ungrouped = pc.replace_substring_regex(cells, marks, "")
    cells = pc.if_else(pc.match_substring_regex(cells, grouped), ungrouped, cells)
    cells = cells if decimal == "." else with_points(cells)
    values = floats(pc.if_else(pc.match_substring_regex(cells, _PLAIN), cells, "nan"))
    return np.where(percent, values / 100, values)


def decimal_marks(cells: Any) -> list[str]:
    """The decimal marks that some cell needs in order to be a number."""
    under = {mark: ~np.isnan(parse(cells, mark)) for mark in ".,"}
    return [mark for mark, other in (".,", ",.") if (under[mark] & ~under[other]).any()]


def first_ambiguous(cells: Any) -> int | None:
    found = np.asarray(pc.match_substring_regex(cells, _EITHER))
    return int(found.argmax()) if found.any() else None


def with_points(cells: Any) -> Any:
    return pc.replace_substring(pc.replace_substring(cells, ".", "!"), ",", ".")


def floats(cells: Any) -> Floats:
    return np.array(cells.cast(pa.float64()))
