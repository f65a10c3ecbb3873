"""What honesteval raises and warns, and the wording that its messages share."""

import difflib
import importlib
import inspect
import warnings
from collections.abc import Iterable
from types import ModuleType
from typing import Any

_NOT_THE_CALLER = ("honesteval", "contextlib", "abc")


class InputError(ValueError):
    """Bad input. The message names the cause and, on its next line, the remedy.

    Example:
        >>> try:
        ...     he.score(he.Classification(2), targets=[0, 5], predictions=[0, 1])
        ... except he.InputError as error:
        ...     print("sample 1" in str(error))
        True
    """


class MissingCode(InputError):
    """A run names a task or a function that is not at hand, and a folder holds no code."""


class CheckFailed(RuntimeError):
    """A strict check fired. The run was saved first.

    Attributes:
        result: The `Result`, with all its metrics and checks.

    Example:
        >>> labels, guesses = [0, 1] * 50, [0, 0] * 50
        >>> try:
        ...     he.score(he.Classification(2), targets=labels, predictions=guesses, strict=True)
        ... except he.CheckFailed as failure:
        ...     print(failure.result.metrics["cls/Acc"].value)
        0.5
    """

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class RankLost(RuntimeError):
    """Another process of a distributed evaluation failed or died."""


class EvaluationWarning(UserWarning):
    """The numbers may not mean what they seem to. Each check that fires is also warned as one.

    Example:
        >>> import warnings
        >>> with warnings.catch_warnings(record=True, action="always") as caught:
        ...     result = he.score(he.Classification(2), targets=[0, 1] * 50, predictions=[0] * 100)
        >>> caught[0].category is he.EvaluationWarning
        True
    """


def warn(message: str) -> None:
    """Warn at the caller's own line, however deep in honesteval the cause was found."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _NOT_THE_CALLER:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, EvaluationWarning, stacklevel=level)


def unknown(what: str, given: object, known: Iterable[object]) -> InputError:
    """The error for a mistyped name, with the nearest right one."""
    names = [str(name) for name in known]
    hint = did_you_mean(given, names)
    return InputError(f"unknown {what} {given!r}.\n{hint}Choose from: {listed(names, 30)}.")


def did_you_mean(given: object, names: list[str]) -> str:
    same_letters = [name for name in names if name.lower() == str(given).lower()]
    close = same_letters or difflib.get_close_matches(str(given), names, n=1)
    return f"Did you mean {close[0]!r}? " if close else ""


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
