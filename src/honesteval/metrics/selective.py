"""Selective prediction: the error rate when only the most confident units are answered."""

import re
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from honesteval.core.arrays import Floats, ratio
from honesteval.core.form import Form
from honesteval.core.metric import FRACTION, Metric
from honesteval.core.score import Definition
from honesteval.core.weights import Draw
from honesteval.metrics.ranking import SLACK, Cumulative, Ranked, at

Errors = Callable[[Draw], Cumulative]  # errors, from the most confident unit down
DEFAULTS = ("sc/AURC", "sc/AUGRC", "sc/Cov@5Risk", "sc/Risk@80Cov")
_TIES = "Tied samples share their mean error."
_TABLED = 1 << 21


def aurc(errors: Cumulative) -> Floats:
    # In a cell that starts after K units and E errors, r_k = rate + (E - K·rate) / k.
    rate = errors.events / np.maximum(errors.units, 1)
    harmonic = np.diff(_harmonic(errors.units_so_far), axis=1, prepend=0)
    surplus = errors.events_so_far - errors.units_so_far * rate
    total = errors.events_so_far[:, -1] + np.vecdot(surplus, harmonic)
    return ratio(total, errors.units_so_far[:, -1])


def augrc(errors: Cumulative) -> Floats:
    area = np.vecdot(errors.units, errors.events_so_far - errors.events / 2)
    return ratio(area, errors.units_so_far[:, -1] ** 2)


def ause(errors: Cumulative) -> Floats:
    n, wrong = errors.units_so_far[:, -1:], errors.events_so_far[:, -1:]
    best = Ranked(np.hstack([n - wrong, wrong]), np.hstack([0 * wrong, wrong]))
    return aurc(errors) - aurc(Cumulative.of(best))


def coverage_at(errors: Cumulative, risk: float) -> Floats:
    safe = errors.events_so_far <= risk * (1 + SLACK) * errors.units_so_far
    return ratio((errors.units_so_far * safe).max(axis=1), errors.units_so_far[:, -1])


def risk_at(errors: Cumulative, coverage: float) -> Floats:
    k = np.ceil(coverage * (1 - SLACK) * errors.units_so_far[:, -1])
    cell = (errors.units_so_far >= k[:, None]).argmax(axis=1)
    rate = ratio(at(errors.events, cell), at(errors.units, cell))
    return ratio(at(errors.events_so_far, cell) - (at(errors.units_so_far, cell) - k) * rate, k)


def _harmonic(counts: Floats) -> Floats:
    largest = int(counts[:, -1].max())
    if largest < _TABLED:
        return _harmonic_table(largest.bit_length())[counts.astype(np.intp)]
    from scipy.special import digamma

    return digamma(counts + 1) + np.euler_gamma


@lru_cache(maxsize=2)
def _harmonic_table(bits: int) -> Floats:
    return np.append(0, np.cumsum(1 / np.arange(1, 1 << bits)))


def selective_metric(key: str, errors: Errors) -> Metric | None:
    """The metric that this key names, at any level; None if it names no selective metric."""
    curve: Callable[[Cumulative], Floats]
    higher_is_better = False
    if key == "sc/AURC":
        curve, text = aurc, f"Mean over k of the error rate of the k most confident. {_TIES}"
    elif key == "sc/AUGRC":
        curve, text = augrc, f"Area under errors/n against coverage, from (0, 0). {_TIES}"
    elif key == "sc/AUSE":
        curve, text = ause, "sc/AURC less that of a ranking that puts every error last."
    elif level := percent(r"sc/Cov@(.+)Risk", key, lowest=0):
        curve, higher_is_better = lambda ranks: coverage_at(ranks, float(level) / 100), True
        text = f"Largest coverage that a confidence threshold reaches with at most {level}% errors."
    elif level := percent(r"sc/Risk@(.+)Cov", key):
        curve = lambda ranks: risk_at(ranks, float(level) / 100)  # noqa: E731
        text = f"Error rate of the most confident {level}%, rounded up. {_TIES}"
    else:
        return None
    definition = Definition(text, "fraction", higher_is_better)
    # The others count samples off one by one, which weights of any scale do not allow.
    weighted = key == "sc/AUGRC" or key.startswith("sc/Cov@")
    return Metric(
        key,
        definition,
        lambda draw: curve(errors(draw)),
        FRACTION,
        weighted=weighted,
        form=Form(at_threshold="@" in key),
    )


def percent(pattern: str, key: str, lowest: float = 1e-9) -> str:
    """The level in a key such as `sc/Cov@2.5Risk`, or "" if the key has none of this pattern."""
    match = re.fullmatch(pattern.replace("(.+)", r"(\d+(?:\.\d+)?)"), key)
    return match[1] if match and lowest <= float(match[1]) <= 100 else ""
