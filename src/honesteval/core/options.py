"""Objects that are nothing but their options, so that a run folder can name and rebuild them."""

import dataclasses
import enum
import functools
import math
import re
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from annotated_types import Interval

from honesteval._utils.secrets import masked
from honesteval.core.errors import InputError, MissingCode, unknown


@dataclasses.dataclass(frozen=True)
class UserCode:
    """Stands for a user's function in a loaded run, where it is named but never imported."""

    name: str

    def __call__(self, *args: Any) -> Any:
        raise MissingCode(
            f"this needs {self.name}, which a run folder names but does not hold.\n"
            "Pass the function again from Python."
        )


def to_spec(value: Any) -> Any:
    """Options as JSON. A dataclass with a `name` becomes {"name": ..., its fields}."""
    if isinstance(value, UserCode):
        return {"user_code": value.name}
    if dataclasses.is_dataclass(value) and hasattr(value, "name"):
        fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
        return {"name": value.name, **to_spec(fields)}
    if isinstance(value, Mapping):
        return {str(key): to_spec(item) for key, item in value.items()}
    if isinstance(value, enum.Enum):
        return to_spec(value.value)
    if isinstance(value, set | frozenset):
        return sorted(map(to_spec, value), key=str)
    if isinstance(value, list | tuple):
        return [to_spec(item) for item in value]
    if isinstance(value, functools.partial):
        given = masked(to_spec({**dict(enumerate(value.args)), **value.keywords}))
        fixed = ", ".join(f"{key}={stable_repr(item)}" for key, item in sorted(given.items()))
        return {"user_code": f"{to_spec(value.func)['user_code']}({fixed})"}
    if callable(value):
        named = value if hasattr(value, "__qualname__") else type(value)
        return {"user_code": f"{named.__module__}.{named.__qualname__}"}
    if hasattr(value, "tolist"):
        return to_spec(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value if value is None or isinstance(value, str | int | float) else str(value)


def stable_repr(value: Any) -> str:
    """Without memory addresses, which would make two equal runs look different."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def with_user_code(spec: Mapping[str, Any]) -> dict[str, Any]:
    """Stored options, with a `UserCode` where a function stood."""
    return {
        key: UserCode(value["user_code"])
        if isinstance(value, Mapping) and "user_code" in value
        else value
        for key, value in spec.items()
    }


def build(kind: Callable[..., Any], options: Mapping[str, Any], what: str) -> Any:
    """`kind(**options)` for a dataclass, with a clear error for a wrong or a missing option."""
    fields = {f.name: f for f in dataclasses.fields(kind) if f.init}  # type: ignore[arg-type]
    for key in options:
        if key not in fields:
            raise unknown(f"option of {what}", key, fields)
    for key, field in fields.items():
        if key not in options and field.default is field.default_factory is dataclasses.MISSING:
            raise InputError(f"{what} needs {key}.\nSet it.")
    return kind(**options)


def validate(instance: Any) -> None:
    """Hold each field of a frozen dataclass to its annotation, and keep it in that type."""
    kind: Any = type(instance)
    for field in dataclasses.fields(instance):
        value = getattr(instance, field.name)
        if value is not field.default:
            hint = _hints(kind)[field.name]
            object.__setattr__(instance, field.name, conform(value, hint, field.name))


def conform(value: Any, hint: Any, what: str) -> Any:
    """`value` as the type `hint`: a list may become a tuple, but 2.5 never becomes 2."""
    import pydantic

    try:
        return _adapter(hint).validate_python(value.tolist() if hasattr(value, "tolist") else value)
    except pydantic.ValidationError as error:
        rules = dict.fromkeys(e["msg"].removeprefix("Input should be ") for e in error.errors())
        raise InputError(
            f"{what}={value!r:.80} is not valid.\nIt should be {', or '.join(rules)}."
        ) from None


@functools.cache
def _adapter(hint: Any) -> Any:
    import pydantic

    config = pydantic.ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)
    return pydantic.TypeAdapter(hint, config=config)


@functools.cache
def _hints(kind: Any) -> dict[str, Any]:
    return typing.get_type_hints(kind, include_extras=True)


Seed = Annotated[int, Interval(ge=0, lt=2**32)]
