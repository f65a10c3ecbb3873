"""Progress bars on a terminal."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.progress import Progress

PATIENCE = 1.0  # seconds before a wait gets a bar

Advance = Callable[[float], object]  # is told what share of the work has just been done


def unshown(share: float) -> None:
    """An `Advance` for work that has no bar."""


def part_of(advance: Advance, size: float) -> Advance:
    """For a step that is this share of the work."""
    return lambda share: advance(size * share)


@contextmanager
def progress_bar(name: str, total: int | None, shown: bool) -> Iterator[Callable[[int], Any]]:
    """Yields what advances the bar by so many steps."""
    if not (shown and sys.stderr.isatty()):
        yield unshown
        return
    from rich.progress import MofNCompleteColumn

    with _bar(MofNCompleteColumn()) as bar:
        line = bar.add_task(name, total=total)
        yield lambda count: bar.advance(line, count)


@contextmanager
def slow_progress(name: str) -> Iterator[Advance]:
    """A bar that appears only if the work keeps the user waiting."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield unshown
        return
    from rich.progress import TaskProgressColumn

    # Another thread starts it, which must not swap the streams under this one.
    bar = _bar(TaskProgressColumn(), redirect_stdout=False, redirect_stderr=False)
    line = bar.add_task(name, total=1)
    timer = threading.Timer(PATIENCE, bar.start)
    timer.start()
    try:
        yield lambda share: bar.advance(line, share)
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()


def _bar(done: Any, **options: Any) -> "Progress":
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        done,
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        **options,
    )
