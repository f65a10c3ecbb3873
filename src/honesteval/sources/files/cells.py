"""Numbers as people write them."""

import re
from collections.abc import Sequence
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


def same_numbers(texts: Sequence[str]) -> list[list[str]]:
    """The groups of texts that spell one number in several ways, as 042 and 42 do."""
    if not texts:
        return []
    cells = pa.array(list(dict.fromkeys(texts)), pa.large_string())
    values = parse(cells)
    values = np.where(np.isnan(values), parse(cells, ","), values)
    groups: dict[float, dict[str, str]] = {}
    for text, value in zip(cells.to_pylist(), values.tolist(), strict=True):
        if abs(value) < 2**53:  # beyond it, floats make one of different numbers
            groups.setdefault(value, {}).setdefault(text.lstrip("+-−"), text)  # -0.0 is 0.0
    return [list(group.values()) for group in groups.values() if len(group) > 1]


def codes_among(texts: Sequence[str]) -> list[str]:
    """Spellings of one number that no writer of numbers would mix, and so are different codes.

    Only `1` beside `1.0` among whole numbers is usual, where two files were joined.
    """
    has_fractions = any(re.fullmatch(r"\d+[.,]\d*[1-9]0*", text) for text in texts)
    return [
        text
        for group in same_numbers(texts)
        if has_fractions
        or any(map(is_zero_padded, group))
        or all(re.fullmatch(r"\d+[.,]\d+", text) for text in group)
        for text in group
    ]


def is_zero_padded(text: str) -> bool:
    return re.match(r"0\d", text) is not None


def with_points(cells: Any) -> Any:
    return pc.replace_substring(pc.replace_substring(cells, ".", "!"), ",", ".")


def floats(cells: Any) -> Floats:
    return np.array(cells.cast(pa.float64()))
