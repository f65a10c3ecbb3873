"""Numbers and users' text as people read them."""

from collections.abc import Sequence


def number(value: float | None) -> str:
    if value is None:
        return "null"
    if isinstance(value, int):
        return f"{value:,}"
    if abs(value) >= 1e9 or 0 < abs(value) < 1e-3:
        return f"{value:.3g}"
    return f"{value:.4f}" if abs(value) < 100 else f"{value:,.1f}"


def interval(ci: Sequence[float] | None) -> str:
    return "" if ci is None else f"[{number(ci[0])}, {number(ci[1])}]"


def counted(count: int, noun: str) -> str:
    """As "1 run" or "1,200 runs"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[:limit] + "…"


def printable(text: object) -> str:
    """Users' text without the control characters that a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))
