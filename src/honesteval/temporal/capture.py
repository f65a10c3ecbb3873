"""A layer's response at each step, reduced inside its hook, however the model calls the layer."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from honesteval.core.arrays import Array, Fields, to_numpy
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError
from honesteval.tasks._common.features import captured, find_layer
from honesteval.temporal.measures import measure_layer, padded

WHOLE = "whole"  # in place of a measure: the response itself
_LEVEL = "response_avg"  # always taken: it tells one order of the frames from another


@dataclass
class Recorder:
    """Takes one layer's calls during one forward pass."""

    name: str
    samples: int
    steps: int
    measures: Sequence[str]
    batch_first: bool | None = None  # known for torch's own recurrent layers
    may_convolve_time: bool = False  # such a model holds its channels before its steps
    _first: Array | None = None  # only a second call shows that the first held a single step
    _calls: list[Fields] = field(default_factory=list)

    def __call__(self, output: Any) -> None:
        if self._first is None and not self._calls:
            self._first = to_numpy(output).copy()
            return
        if self._first is not None:
            self._calls.append(self._one_step(self._first))
            self._first = None
        self._calls.append(self._one_step(to_numpy(output)))

    def readings(self) -> list[Fields]:
        """Each measure as (samples, steps): twice, where the shape allows two orders."""
        if self._first is not None:
            return self._all_steps(self._first)
        if len(self._calls) > self.steps:
            raise InputError(
                f"layer {self.name!r} ran {len(self._calls):,} times in {self.steps:,} steps.\n"
                "Name a layer that runs once a step, or once for all steps."
            )
        return [{key: np.stack([call[key] for call in self._calls], 1) for key in self._calls[0]}]

    def _measure(self, frames: Array) -> Fields:
        named = {_LEVEL, *self.measures} - {WHOLE}
        whole = {WHOLE: frames.copy()} if WHOLE in self.measures else {}
        return {**measure_layer(frames, sorted(named)), **whole}

    def _one_step(self, output: Array) -> Fields:
        if self.batch_first is not None and output.ndim == 3:
            output = output.reshape(-1, output.shape[-1])
        if output.shape[:1] != (self.samples,):
            raise self._misshapen(output)
        return self._measure(output)

    def _all_steps(self, output: Array) -> list[Fields]:
        samples, steps, lead = self.samples, self.steps, output.shape[:2]
        # Without a time axis a dense layer has 2 axes and a convolution 4.
        shorter = output.ndim in (3, 5) and lead[0] == samples and lead[1] < steps
        by_sample = (lead == (samples, steps) or shorter) and self.batch_first is not False
        by_step = lead == (steps, samples) and self.batch_first is not True
        folded = lead[:1] == (samples * steps,)
        if folded and (output.ndim in (2, 4) or not (by_sample or by_step)):
            frames, by_sample, by_step = output, True, True
        elif by_sample or by_step:
            suspect = (shorter and not by_step) or (by_sample and self.may_convolve_time)
            if suspect and output.shape[2:3] == (steps,) and self.batch_first is None:
                doubt(
                    "ambiguous-output",
                    f"layer {self.name!r} gave {lead[1]:,} on axis 1, which is read as its steps, "
                    f"and {steps:,} on axis 2. If time is there, as after a Conv3d, its measures "
                    "are wrong: name a layer that gives (samples, steps, ...).",
                )
            frames = output.reshape(-1, *output.shape[2:])
        elif lead[:1] == (samples,):
            doubt(
                "ambiguous-output",
                f"layer {self.name!r} ran once and has no time axis, so its response stands at "
                "the last step, after zeros. Name a layer that runs at every step.",
            )
            frames, by_sample = output, True
        else:
            raise self._misshapen(output)
        measured = self._measure(frames).items()
        orders = [
            {key: v.reshape(samples, -1, *v.shape[1:]) for key, v in measured},
            {key: v.reshape(-1, samples, *v.shape[1:]).swapaxes(0, 1) for key, v in measured},
        ]
        return [order for order, fits in zip(orders, (by_sample, by_step), strict=True) if fits]

    def _misshapen(self, output: Array) -> InputError:
        return InputError(
            f"layer {self.name!r} gave shape {output.shape} for {self.samples:,} samples of "
            f"{self.steps:,} steps.\nName a layer that gives (samples, ...) at each step, or "
            "(samples, steps, ...) or (samples * steps, ...) once."
        )


@contextmanager
def recording(
    model: Any, layers: Sequence[str], samples: int, steps: int, measures: Sequence[str]
) -> Iterator[list[Recorder]]:
    import torch

    recorders = []
    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    convolves = any(isinstance(module, torch.nn.Conv1d | torch.nn.Conv3d) for module in modules)
    with ExitStack() as hooks:
        for name in layers:
            layer = find_layer(model, name)
            order = layer.batch_first if isinstance(layer, torch.nn.RNNBase) else None
            recorders.append(Recorder(name, samples, steps, measures, order, convolves))
            hooks.enter_context(captured(model, [name], keep=recorders[-1]))
        yield recorders


def responses(recorder: Recorder, model: Any, run_alone: Callable[[int], Any]) -> Fields:
    """The recorder's measures as (samples, steps, ...), with zeros before a late start.

    Whether samples or steps come first in a folded axis, no shape tells: one sample is run
    again alone, and the order that agrees with it is taken.
    """
    readings = recorder.readings()
    levels = np.nan_to_num([reading[_LEVEL] for reading in readings])
    gaps = np.abs(levels[0] - levels[-1]).sum(axis=1)
    chosen = readings[0]
    if gaps.any():
        row = int(gaps.argmax())
        with recording(model, [recorder.name], 1, recorder.steps, ()) as (alone,):
            run_alone(row)
        misses = np.abs(levels[:, row] - np.nan_to_num(alone.readings()[0][_LEVEL])).sum(axis=1)
        chosen = readings[int(misses.argmin())]
    return {measure: padded(chosen[measure], recorder.steps) for measure in recorder.measures}
