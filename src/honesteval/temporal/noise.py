"""Kinds of noise. Each gives a pattern shaped like the image; `noisy` sets its variance."""

from collections.abc import Callable

import numpy as np
from numpy.random import RandomState

from honesteval.core.arrays import Floats

SALT_AND_PEPPER_SHARE = 0.1
PHOTONS = (1, 10)  # expected at the darkest and at the brightest pixel


def _salt_and_pepper(image: Floats, random: RandomState) -> Floats:
    each = max(1, round(image.size * SALT_AND_PEPPER_SHARE / 2))
    rank = random.permutation(image.size).reshape(image.shape)
    return (rank < each).astype(np.float64) - (rank >= image.size - each)


def _poisson(image: Floats, random: RandomState) -> Floats:
    expected = np.interp(image, (image.min(), image.max()), PHOTONS)
    return random.poisson(expected) - expected


def _phase_scrambled(image: Floats, random: RandomState) -> Floats:
    # The phases of real white noise have the symmetry that keeps the result real.
    axes = tuple(range(image.ndim))[-2:]
    phases = np.angle(np.fft.fftn(random.standard_normal(image.shape[-2:])))
    spectrum = np.fft.fftn(image - image.mean(), axes=axes)
    return np.fft.ifftn(spectrum * np.exp(1j * phases), axes=axes).real


KINDS: dict[str, Callable[[Floats, RandomState], Floats]] = {
    "gaussian": lambda image, random: random.standard_normal(image.shape),
    "uniform": lambda image, random: random.uniform(-1, 1, image.shape),
    "saltpepper": _salt_and_pepper,
    "poisson": _poisson,
    "phasescrambled": _phase_scrambled,
}


def noisy(image: Floats, kind: str, ssnr: float, random: RandomState) -> Floats:
    """The image plus noise whose variance is exactly var(image) * (1 - ssnr) / ssnr."""
    variance = image.var() * (1 - ssnr) / ssnr
    if variance == 0:
        return image
    pattern = KINDS[kind](image, random)
    return image + pattern * np.sqrt(variance / (pattern.var() or np.inf))
