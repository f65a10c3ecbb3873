"""What a regressor answers, as named arrays: values, or the parameters of a distribution.

Each array is (N, [members], ..., [components]); there are components where there are `weights`.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from honesteval.core.arrays import Array, Fields, ragged, refuse, to_numpy
from honesteval.core.errors import InputError, listed
from honesteval.core.transfers import is_on_device
from honesteval.metrics.distributions import PARAMETERS, Estimate, Mixture

_CLASSES = {
    "Normal": "normal",
    "Laplace": "laplace",
    "Cauchy": "cauchy",
    "StudentT": "student",
    "Gamma": "gamma",
    "NormalInverseGamma": "nig",
}
_NAMES = {name for names in PARAMETERS.values() for name in names}
_NO_MEAN = {"student": ("df", 1.0), "nig": ("alpha", 0.5)}  # at this value or below
USE_MEDIAN = 'Set dist_estimate="median" or "mode".'


@dataclass(frozen=True)
class Forecast:
    family: str | None  # None for plain values, which are `predictions`
    arrays: Fields
    ensemble: bool

    @classmethod
    def of(
        cls,
        output: Any,
        family: str | None,
        ensemble: bool,
        pick: Callable[[Any], Any],
        leave_on_device: bool = False,
    ) -> "Forecast":
        """From a model's output. A `Distribution` tells its own family.

        `pick` takes plain values out of a tuple or a dict. With `leave_on_device`, those of a
        single model stay a tensor there, which can be reshaped but not scored.
        """
        found, output = _unpacked(output) if hasattr(output, "log_prob") else (family, output)
        if family not in (None, found):
            raise InputError(
                f"the model returned a {found} distribution, and dist_family is {family!r}.\n"
                f"Set dist_family={found!r}."
            )
        return cls(found, _named(output, found, pick, leave_on_device and not ensemble), ensemble)

    @classmethod
    def saved(cls, fields: Fields, family: str | None, ensemble: bool) -> "Forecast":
        found = str(fields["family"][0]) if "family" in fields else None
        if family not in (None, found):
            saved = f"{found} distributions" if found else "plain values"
            raise InputError(
                f"the saved predictions are {saved}, and dist_family is {family!r}.\n"
                "Leave dist_family as it was."
            )
        parameters = PARAMETERS[found] if found else ["predictions"]
        names = [*parameters, "weights"]
        return cls(found, {name: fields[name] for name in names if name in fields}, ensemble)

    def fields(self, n: int) -> Fields:
        """What says, beside the arrays, how to read them."""
        return {} if self.family is None else {"family": np.full(n, self.family)}

    @property
    def mixed(self) -> bool:
        return "weights" in self.arrays

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the arrays, without the components."""
        shape = next(iter(self.arrays.values())).shape
        return tuple(shape[:-1] if self.mixed else shape)

    def map(self, function: Callable[[Array], Array]) -> "Forecast":
        arrays = {name: function(array) for name, array in self.arrays.items()}
        return Forecast(self.family, arrays, self.ensemble)

    def reshaped(self, *shape: int) -> "Forecast":
        return self.map(lambda array: array.reshape(*shape, *array.shape[-1:] * self.mixed))

    def at(self, elements: Array) -> "Forecast":
        """Some elements, by index or by mask, of arrays that have one axis of them."""
        return self.map(
            lambda array: array[:, :, elements] if self.ensemble else array[:, elements]
        )

    def usable(self, estimate: Estimate) -> "Forecast":
        """The elements in which no sample or member breaks a rule."""
        bad = np.logical_or.reduce([fault[2] for fault in self._faults(estimate)])
        others = tuple(axis for axis in range(bad.ndim) if axis != 1 + self.ensemble)
        return self.at(~bad.any(axis=others)) if bad.any() else self

    def members(self) -> Mixture:
        """Each member's distribution, over (members, N, elements)."""
        return Mixture.of(self.family, self.map(self._components_first).arrays)

    def mixture(self) -> Mixture:
        """The members together, over (N, elements)."""
        apart = self.map(self._components_first)
        together = apart.map(lambda array: array.reshape(prod(array.shape[:2]), *array.shape[2:]))
        return Mixture.of(self.family, together.arrays)

    def _components_first(self, array: Array) -> Array:
        members = array.shape[1] if self.ensemble else 1
        grid = array.reshape(len(array), members, -1, array.shape[-1] if self.mixed else 1)
        return np.ascontiguousarray(grid.transpose(3, 1, 0, 2), dtype=np.float64)

    def _faults(self, estimate: Estimate) -> Iterator[tuple[str, Array, Array, str]]:
        """For each rule: the name of an array, its values, which break the rule, and the remedy."""
        for name, values in self.arrays.items():
            advice = ".\nCheck that input and the weights; in half precision, try precision=fp32."
            yield name, values, ~np.isfinite(values), advice
            if name == "weights":
                sums = values.sum(axis=-1, keepdims=True)
                bad = (values < 0) | (np.abs(sums - 1) > 0.02)
                remedy = "Give probabilities that add up to 1 over the last axis, not logits."
                yield name, values, bad, f", in weights that are no distribution.\n{remedy}"
            elif name not in ("predictions", "loc"):
                remedy = "Give the value itself, not its logarithm: try softplus(x) + 1e-6."
                yield name, values, values <= 0, f", and must be positive.\n{remedy}"
        if estimate == "mean" and self.family in _NO_MEAN:
            name, least = _NO_MEAN[self.family]
            cause = f", and at {least:g} or below the distribution has no mean"
            yield name, self.arrays[name], self.arrays[name] <= least, f"{cause}.\n{USE_MEDIAN}"

    def refuse_bad(self, ids: Array, estimate: Estimate, where: str = "") -> None:
        refuse_missing_estimate(self.family, estimate, self.ensemble)
        for name, values, bad, rest in self._faults(estimate):
            what = {"predictions": "the prediction", "weights": "a weight"}.get(name, name)
            refuse_values(what, values, bad, ids, where + rest)


def refuse_values(what: str, values: Array, bad: Array, ids: Array, rest: str) -> None:
    """Raise for the first sample with a `bad` value, quoting it."""

    def message(row: int, sample: str) -> str:
        value = f"{np.ravel(values[row])[np.argmax(bad[row])]:.6g}".replace("nan", "NaN")
        return f"{what} of {sample} is {value}{rest}"

    refuse(bad, ids, message)


def refuse_missing_estimate(family: str | None, estimate: Estimate, ensemble: bool) -> None:
    if family == "cauchy" and estimate == "mean":
        raise InputError(f"a Cauchy distribution has no mean.\n{USE_MEDIAN}")
    if family is None and ensemble and estimate == "mode":
        raise InputError(
            "an ensemble of plain values has no mode.\n"
            'Set dist_estimate="mean" or "median", or give distributions and their dist_family.'
        )


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


def numbers(values: Any, what: str) -> Array:
    """As floats. A list of arrays that differ in size keeps an array an item."""
    listing = isinstance(values, list) and len(values) and all(np.ndim(item) for item in values)
    array = ragged(map(to_numpy, values)) if listing else to_numpy(values)
    if array.dtype == object and array.ndim == 1 and all(np.ndim(item) for item in array):
        items = [numbers(item, what) for item in array]
        return np.stack(items) if len({item.shape for item in items}) == 1 else ragged(items)
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"{what} are not real numbers (the first is {array.ravel()[:1].tolist()[0]!r:.60}).\n"
            "Give floats or integers."
        )
    return array if array.dtype.kind == "f" else array.astype(np.float64)


def _named(
    output: Any, family: str | None, pick: Callable[[Any], Any], leave_on_device: bool
) -> Fields:
    keys = set(output) if isinstance(output, Mapping) else set()
    if family is None:
        if keys & (_NAMES - {"loc"}):
            raise InputError(
                f"the predictions hold {listed(sorted(keys & _NAMES))}, and dist_family is not "
                f"set.\nSet it to one of {listed(PARAMETERS, 6)}."
            )
        values = pick(output)
        if leave_on_device and is_on_device(values) and values.is_floating_point():
            return {"predictions": values.detach()}
        return {"predictions": numbers(values, "the predictions")}
    names = PARAMETERS[family]
    if keys & _NAMES != set(names):
        given = f"have {listed(output)}" if keys else f"are a {type(output).__name__}"
        raise InputError(
            f"dist_family={family!r} needs {listed(names)}, and the predictions {given}.\n"
            "Give a dict with these keys or a torch Distribution, or change dist_family."
        )
    wanted = [*names, *keys & {"weights"}]
    arrays = {name: numbers(output[name], f"the values of {name}") for name in wanted}
    shapes = {name: array.shape for name, array in arrays.items() if array.ndim}
    # A constant, such as a fixed df, stands for all; nothing else is broadcast.
    shape = max(shapes.values(), key=len, default=())
    if len({(own[0], *squeezed(own[1:])) for own in shapes.values()}) > 1:
        raise InputError(
            f"the parameters differ in shape ({listed(f'{k} {s}' for k, s in shapes.items())}).\n"
            "Give each a value for every target."
        )
    return {k: a.reshape(shape) if a.ndim else np.full(shape, a) for k, a in arrays.items()}


def _unpacked(distribution: Any) -> tuple[str, Fields]:
    """By class name, so that subclasses and TorchUncertainty's classes need no import."""
    kinds = [kind.__name__ for kind in type(distribution).__mro__]
    if "Independent" in kinds:
        return _unpacked(distribution.base_dist)
    if "MixtureSameFamily" in kinds:
        family, arrays = _unpacked(distribution.component_distribution)
        if "weights" not in arrays:
            events = len(distribution.event_shape)
            weights = to_numpy(distribution.mixture_distribution.probs)[(..., *[None] * events)]
            arrays["weights"] = np.broadcast_to(weights, next(iter(arrays.values())).shape)
            return family, {k: np.moveaxis(array, -1 - events, -1) for k, array in arrays.items()}
    for kind in kinds:
        if family := _CLASSES.get(kind, ""):
            return family, {k: to_numpy(getattr(distribution, k)) for k in PARAMETERS[family]}
    raise InputError(
        f"the model returned a {kinds[0]}, which cannot be scored.\nReturn one of "
        f"{listed(_CLASSES, 6)}, perhaps in an Independent or in one MixtureSameFamily."
    )
