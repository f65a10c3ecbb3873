"""How a reason to doubt a number reaches the run's checks, from wherever it is noticed.

A file reader or a checkpoint loader knows nothing of the run that it works for. It calls `doubt`,
and the run that is being made saves it as a check. Outside a run, a doubt is a plain warning.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from honesteval.core.checks import CHECK_CODES
from honesteval.core.errors import warn
from honesteval.core.score import Check


@dataclass
class _Pending:
    checks: list[Check] = field(default_factory=list)
    # A forked loader worker inherits this object, and nobody would read its copy.
    process: int = field(default_factory=os.getpid)


_PENDING: ContextVar[_Pending | None] = ContextVar("pending_doubts", default=None)


def doubt(code: str, message: str) -> None:
    """Say why a number may be wrong, and name the option that settles it.

    It is reported even with `checks=False`. `strict=True` fails on the `FIRST_CHECKS`, so those
    are only for options that no released program can have used.
    """
    assert code in CHECK_CODES, f"{code} is not listed in core/checks.py"
    pending, check = _pending(), Check(code, message)
    if pending is None:
        warn(message)
    elif check not in pending.checks:
        pending.checks.append(check)


@contextmanager
def collecting_doubts() -> Iterator[None]:
    """Keep doubts for `take_doubts`. Those left at the end, as after an error, are warned."""
    if _pending() is not None:
        yield
        return
    pending = _Pending()
    token = _PENDING.set(pending)
    try:
        yield
    finally:
        _PENDING.reset(token)
        for check in pending.checks:
            warn(check.message)


def take_doubts() -> list[Check]:
    """Those since the last call. The caller now has to report them."""
    pending = _pending()
    if pending is None:
        return []
    taken, pending.checks = pending.checks, []
    return taken


def _pending() -> _Pending | None:
    pending = _PENDING.get()
    return pending if pending is not None and pending.process == os.getpid() else None
