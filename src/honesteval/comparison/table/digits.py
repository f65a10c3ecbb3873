"""A column's cells as text, with as many digits as their uncertainty supports."""

import math
from collections.abc import Sequence

from honesteval.comparison.differences import Summary
from honesteval.comparison.table.cells import Column

_DIGITS_WITHOUT_UNCERTAINTY = 4


def cell_texts(column: Column, percent: bool) -> dict[str, str]:
    """`mean ± std` for repeats, and `value [low, high]` for a single run."""
    scale = 100 if percent and column.definition.unit == "fraction" else 1
    places = decimal_places([cell.summary for cell in column.cells.values()], scale)

    def text(value: float) -> str:
        return f"{value * scale:z,.{places}f}"

    def cell(own: Summary) -> str:
        if own.std is not None:
            return f"{text(own.mean)} ± {text(own.std)}"
        return text(own.mean) + (f" [{text(own.ci[0])}, {text(own.ci[1])}]" if own.ci else "")

    return {row: cell(own.summary) for row, own in column.cells.items()}


def decimal_places(summaries: Sequence[Summary], scale: float = 1) -> int:
    """One count for a column, from its most precise cell."""
    reaches = [(own.ci[1] - own.ci[0]) / 2 if own.ci else own.std for own in summaries]
    known = [reach * scale for reach in reaches if reach and math.isfinite(reach)]
    if not known:
        return _without_uncertainty([own.mean * scale for own in summaries])
    # The Particle Data Group's rule: two digits of an uncertainty up to 354, and one from 355.
    places = max(-math.floor(math.log10(min(known) / 3.55)), 0)
    hides_a_spread = any(own.std and round(own.std * scale, places) == 0 for own in summaries)
    return places + hides_a_spread


def _without_uncertainty(values: Sequence[float]) -> int:
    if all(float(value).is_integer() for value in values):
        return 0
    whole_digits = math.floor(math.log10(max(map(abs, values)))) + 1
    return max(_DIGITS_WITHOUT_UNCERTAINTY - whole_digits, 0)
