"""How every command ends: one message for bad input, and the agreed exit status."""

import errno
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from honesteval._utils.files import to_json
from honesteval._utils.secrets import mask_text
from honesteval._utils.text import printable
from honesteval.core.errors import CheckFailed, EvaluationWarning, InputError, RankLost
from honesteval.core.result import Result

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def notice(message: str) -> None:
    """For people: on standard error, which leaves standard output to the results."""
    print(printable(mask_text(message)), file=sys.stderr, flush=True)


def explain(error: BaseException) -> tuple[int, str] | None:
    """The exit status and the message for a fault that needs no traceback."""
    if isinstance(error, InputError):
        return BAD_INPUT, str(error)
    if isinstance(error, CheckFailed | RankLost):
        return FAILED, str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return BAD_INPUT, f"{error.strerror}, so the run is unfinished.\nFree some disk space."
    if isinstance(error, PermissionError) or getattr(error, "errno", None) == errno.EROFS:
        return BAD_INPUT, f"{error}.\nCheck the permissions, or name another path."
    return None


@contextmanager
def plain_warnings() -> Iterator[list[str]]:
    """Ours as one line each, and yielded. Checks are left out: they are printed with the result."""
    shown: list[str] = []
    with warnings.catch_warnings():
        usual = warnings.showwarning

        def show(message: Any, category: type[Warning], *args: Any, **kwargs: Any) -> None:
            if not issubclass(category, EvaluationWarning):
                usual(message, category, *args, **kwargs)
            elif not str(message).startswith("["):
                notice(f"warning: {message}")
                shown.append(mask_text(str(message)))

        warnings.simplefilter("default", EvaluationWarning)
        warnings.showwarning = show
        yield shown


def print_result(result: Result, as_json: bool) -> None:
    print(to_json(result.to_json()) if as_json else f"{result!r}\n", end="")
    for check in result.checks if as_json else ():
        notice(f"warning: [{check.code}] {check.message}")


def printing(evaluation: Callable[[], Result], as_json: bool) -> int:
    """Print an evaluation's result, also where a strict check then fails it."""
    try:
        print_result(evaluation(), as_json)
    except CheckFailed as failure:
        print_result(failure.result, as_json)
        raise
    return 0


def reporting(command: Callable[[], int]) -> int:
    if hasattr(sys.stdout, "reconfigure"):  # a class name need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with plain_warnings():
            return command()
    except KeyboardInterrupt:
        notice("interrupted")
        return INTERRUPTED
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except Exception as error:
        if (known := explain(error)) is None:
            raise
        notice(f"error: {known[1]}")
        return known[0]
