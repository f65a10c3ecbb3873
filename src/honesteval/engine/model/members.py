"""How `output_key` and the run's checks reach an ensemble, which reads its members' outputs."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import torch

from honesteval._utils.replicas import without_replicas
from honesteval.core.reading import Reading

members_reading: ContextVar[Reading | None] = ContextVar("members_reading", default=None)
Run = Callable[[], Any]
_MEMBER_OUTPUT = "member_output"


def output_picker(model: Any, reading: Reading) -> Callable[[Run], Any]:
    """Gives what runs the model, and returns the part of its output that `output_key` names."""
    if hasattr(model, "_gives_members"):
        return lambda run: _with_members_reading(reading, run)
    return _AroundMembers(model, reading)


class _AroundMembers:
    """Any other model may call an ensemble. If it returns one tensor, the key is the members'."""

    def __init__(self, model: Any, reading: Reading) -> None:
        self._model, self._reading = model, reading
        self._inner = Reading(reading.choices.get(_MEMBER_OUTPUT))
        parts = model.modules() if isinstance(model, torch.nn.Module) else ()
        self._holds_ensemble = any(hasattr(part, "_gives_members") for part in parts)
        self._settled = reading.output_key is None or _MEMBER_OUTPUT in reading.choices

    def __call__(self, run: Run) -> Any:
        output = self._run(run) if self._settled else self._settle(run)
        for check in self._inner.doubts:
            self._reading.doubt(check)
        if self._inner.output_key is None:
            return self._reading.declared_output(output)
        return output

    def _settle(self, run: Run) -> Any:
        self._settled = True
        output = self._run(run)
        members_had_entries, model_has_none = bool(self._inner.choices), hasattr(output, "shape")
        if members_had_entries and model_has_none:
            self._inner = Reading(self._reading.output_key)
            self._reading.choices[_MEMBER_OUTPUT] = self._reading.output_key
            return self._run(run)
        return output

    def _run(self, run: Run) -> Any:
        if not self._holds_ensemble:  # a function may still call one
            return _with_members_reading(self._inner, run)
        # DataParallel's threads would not see the context variable.
        with without_replicas(self._model):
            return _with_members_reading(self._inner, run)


def _with_members_reading(reading: Reading, run: Run) -> Any:
    token = members_reading.set(reading)
    try:
        return run()
    finally:
        members_reading.reset(token)
