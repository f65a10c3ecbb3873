"""Predictive distributions of real values. One model is a mixture of one component."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any, Literal, NamedTuple

import numpy as np

from honesteval.core.arrays import Array, Floats

Family = Literal["normal", "laplace", "cauchy", "student", "gamma", "nig"]
Estimate = Literal["mean", "median", "mode"]
PARAMETERS = {
    "normal": ("loc", "scale"),
    "laplace": ("loc", "scale"),
    "cauchy": ("loc", "scale"),
    "student": ("loc", "scale", "df"),
    "gamma": ("concentration", "rate"),
    "nig": ("loc", "lmbda", "alpha", "beta"),
}
_HALVINGS = 44


def _special() -> Any:
    return import_module("scipy.special")


class Form(NamedTuple):
    """A distribution at location 0 and scale 1, as functions of its shape parameter `k`."""

    log_density: Callable[[Any, Any], Any]
    log_tail: Callable[[Any, Any], Any]  # of the mass beyond z, seen from `centre`
    quantile: Callable[[Any, Any], Any]
    variance: Callable[[Any], Any]
    centre: Callable[[Any], Any] = lambda k: 0.0  # the mean, where there is one
    mode: Callable[[Any], Any] = lambda k: 0.0


def _gamma_tail(z: Floats, k: Floats) -> Floats:
    z = np.maximum(z, 0)
    return np.log(np.where(z > k, _special().gammaincc(k, z), _special().gammainc(k, z)))


_NORMAL = Form(
    lambda z, k: -(z**2 + np.log(2 * np.pi)) / 2,
    lambda z, k: _special().log_ndtr(-np.abs(z)),
    lambda p, k: _special().ndtri(p),
    lambda k: 1.0,
)
_LAPLACE = Form(
    lambda z, k: -np.abs(z) - np.log(2),
    lambda z, k: -np.abs(z) - np.log(2),
    lambda p, k: np.log(2 * p) if p < 0.5 else -np.log(2 - 2 * p),
    lambda k: 2.0,
)
_STUDENT = Form(
    lambda z, k: -(k + 1) / 2 * np.log1p(z**2 / k) - np.log(k) / 2 - _special().betaln(0.5, k / 2),
    lambda z, k: np.log(_special().stdtr(k, -np.abs(z))),
    lambda p, k: 0.0 if p == 0.5 else _special().stdtrit(k, p),
    lambda k: k / np.maximum(k - 2, 0),
)
_GAMMA = Form(
    lambda z, k: np.where(z < 0, -np.inf, _special().xlogy(k - 1, z) - z - _special().gammaln(k)),
    _gamma_tail,
    lambda p, k: _special().gammaincinv(k, p),
    variance=lambda k: k,
    centre=lambda k: k,
    mode=lambda k: np.maximum(k - 1, 0),
)


def _standardised(family: str | None, given: Mapping[str, Floats]) -> tuple[Form, Any, Any, Any]:
    """The form, the location, the scale and the shape."""
    if family is None:
        return _NORMAL, given["predictions"], 0.0, 1.0
    if family == "gamma":
        return _GAMMA, np.zeros_like(given["rate"]), 1 / given["rate"], given["concentration"]
    if family == "nig":  # with its unknown mean and variance integrated out, it is Student's t
        loc, lmbda, alpha, beta = (given[name] for name in PARAMETERS["nig"])
        return _STUDENT, loc, np.sqrt(beta * (1 + lmbda) / (lmbda * alpha)), 2 * alpha
    form = {"normal": _NORMAL, "laplace": _LAPLACE}.get(family, _STUDENT)
    return form, given["loc"], given["scale"], given.get("df", np.float64(1))


def _log_sum(terms: Floats) -> Floats:
    if len(terms) == 1:
        return terms[0]
    top = np.nan_to_num(terms.max(axis=0), posinf=0, neginf=0)
    return top + np.log(np.exp(terms - top).sum(axis=0))


@dataclass(frozen=True)
class Mixture:
    """Many mixtures at once: the first axis of each array holds the components.

    Tails underflow and variances are infinite by design: call under `np.errstate`.
    """

    form: Form
    loc: Floats
    scale: Any
    shape: Any
    weights: Any

    @classmethod
    def of(cls, family: str | None, parameters: Mapping[str, Floats]) -> "Mixture":
        """Without a family, point masses at `predictions`. `weights` are equal unless given."""
        form, loc, scale, shape = _standardised(family, parameters)
        weights = parameters.get("weights")
        shares = 1 / len(loc) if weights is None else weights / weights.sum(axis=0)
        return cls(form, loc, scale, shape, shares)

    def log_density(self, x: Floats) -> Floats:
        terms = self.form.log_density((x - self.loc) / self.scale, self.shape)
        return _log_sum(np.where(self.weights > 0, terms + self._log_heights, -np.inf))

    @cached_property
    def _log_heights(self) -> Floats:
        return np.log(self.weights / self.scale)

    def _tails(self, x: Floats) -> tuple[Array, Floats]:
        """Which components lie below x, and the log of each one's mass on the far side of it."""
        z = (x - self.loc) / self.scale
        below = z > self.form.centre(self.shape)
        return below, self.form.log_tail(z, self.shape) + np.log(self.weights)

    def cdf(self, x: Floats) -> Floats:
        below, log_tails = self._tails(x)
        tails = np.exp(log_tails)
        return np.where(below, self.weights - tails, tails).sum(axis=0)

    def _reaches(self, x: Floats, level: float) -> Array:
        """Whether cdf(x) >= level, also between far-apart members, where it rounds to the level."""
        below, log_tails = self._tails(x)
        surplus = (below * self.weights).sum(axis=0) - level
        gained, lost = (_log_sum(np.where(side, log_tails, -np.inf)) for side in (~below, below))
        close = np.abs(surplus) < 1e-12
        return np.where(close, gained >= lost, surplus + np.exp(gained) >= np.exp(lost))

    def _each(self, standard: Any) -> Floats:
        return self.loc + self.scale * standard

    def quantile(self, level: float) -> Floats:
        own = self._each(self.form.quantile(level, self.shape))
        low, high = own.min(axis=0), own.max(axis=0)
        for _ in range(_HALVINGS if len(own) > 1 else 0):
            middle = (low + high) / 2
            reached = self._reaches(middle, level)
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        return (low + high) / 2

    def mean(self) -> Floats:
        means = self._each(self.form.centre(self.shape))
        # From the first, so that members that agree give their value to the last bit.
        return means[0] + (self.weights * (means - means[0])).sum(axis=0)

    def variance(self) -> Floats:
        offsets = self._each(self.form.centre(self.shape)) - self.mean()
        own = self.scale**2 * self.form.variance(self.shape) + offsets**2
        return np.where(self.weights > 0, self.weights * own, 0).sum(axis=0)

    def mode(self) -> Floats:
        """The highest of the peaks that are reached by climbing from each component's own."""
        starts = self._each(self.form.mode(self.shape))
        if len(starts) == 1:
            return starts[0]
        quartiles = [self._each(self.form.quantile(level, self.shape)) for level in (0.25, 0.75)]
        peaks = np.stack(list(map(self._climb, starts, (quartiles[1] - quartiles[0]) / 8)))
        highest = np.stack([self.log_density(peak) for peak in peaks]).argmax(axis=0)
        return np.take_along_axis(peaks, highest[None], axis=0)[0]

    def _climb(self, x: Floats, step: Floats) -> Floats:
        step = np.abs(step)  # a masked pixel may have a negative scale
        height, enough = self.log_density(x), step * 1e-8
        while (step > enough).any():
            before = height
            for trial in (x - step, x + step):
                there = self.log_density(trial)
                higher = (there > height) & (step > enough)
                x, height = np.where(higher, trial, x), np.where(higher, there, height)
            step = np.where(height > before, step * 1.1, step / 2)
        return x

    def estimate(self, kind: Estimate) -> Floats:
        if kind == "median":
            return self.quantile(0.5) if np.any(self.scale) else np.median(self.loc, axis=0)
        return self.mean() if kind == "mean" else self.mode()
