"""Nested dicts, such as configs and provenance records."""

from collections.abc import Callable, Mapping
from typing import Any


def recorded(provenance: Mapping[str, Any], path: str) -> Any:
    """A dotted key of the provenance, or None."""
    value: Any = provenance
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def merged(*records: dict[str, Any]) -> dict[str, Any]:
    """Nested dicts laid over each other; the later wins."""
    result: dict[str, Any] = {}
    for record in records:
        for key, value in record.items():
            both = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = merged(result[key], value) if both else value
    return result


def flatten(
    record: Mapping[str, Any],
    opens: Callable[[str, Any], bool] = lambda path, value: isinstance(value, Mapping),
    prefix: str = "",
) -> dict[str, Any]:
    """Every value under its dotted path. `opens` says which dicts or lists to go into."""
    flat: dict[str, Any] = {}
    for key, value in record.items() if isinstance(record, Mapping) else enumerate(record):
        path = f"{prefix}{key}"
        if opens(path, value):
            flat |= flatten(value, opens, f"{path}.")
        else:
            flat[path] = value
    return flat
