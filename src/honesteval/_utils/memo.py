"""Working a thing out once, for as long as its owner lives."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Memo:
    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}

    def once(self, function: Callable[..., T], *args: Hashable) -> T:
        """`function(self, *args)`, worked out once however often it is asked for."""
        key = (function, *args)
        if key not in self._results:
            self._results[key] = function(self, *args)
        return self._results[key]

    def forget(self) -> None:
        """Free what was worked out."""
        self._results.clear()
