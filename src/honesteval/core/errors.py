"""What honesteval raises and warns, and the wording that its messages share."""

import difflib
import importlib
import inspect
import warnings
from collections.abc import Iterable
from types import ModuleType
from typing import Any


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class CheckFailed(RuntimeError):
    """A strict check fired. The run was saved first, and is here as `result`."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class RankLost(RuntimeError):
    """Another process of a distributed evaluation failed or died."""


class EvaluationWarning(UserWarning):
    """The numbers may not mean what they seem to."""


def warn(message: str) -> None:
    """Warn at the caller's own line, however deep in honesteval the cause was found."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("honesteval.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, EvaluationWarning, stacklevel=level)


def unknown(what: str, given: object, known: Iterable[object]) -> InputError:
    """The error for a mistyped name, with the nearest right one."""
    names = [str(name) for name in known]
    close = difflib.get_close_matches(str(given), names, n=1)
    hint = f"Did you mean {close[0]!r}? " if close else ""
    return InputError(f"unknown {what} {given!r}.\n{hint}Choose from: {listed(names, 30)}.")


def listed(items: Iterable[object], limit: int = 5) -> str:
    """The first few items, and how many more there are."""
    names = [str(item) for item in items]
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def sample_name(sample_id: Any) -> str:
    return f"sample {str(sample_id)!r}" if isinstance(sample_id, str) else f"sample {sample_id:,}"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{error.name} is not installed.\n"
            f'In a clone of honesteval, run: pip install ".[{extra}]"'
        ) from error
