"""Making an image's sketch (see `sketch`) on the device where its scores are.

How many pixels each side has is known only there, so all shapes are fixed beforehand: a side is
filled up with infinity, and cells may repeat. `sketch.from_cells` tidies them on the host.
"""

import functools

import numpy as np
import torch
from torch import Tensor

from honesteval.metrics.ranking import quantile_shares

_LARGEST = torch.finfo(torch.float32).max
_DIGITS = 30  # of each half of a share in fixed point; times a count, it fits in int64


def narrowed(scores: Tensor) -> Tensor:
    """Scores as a sketch takes them: finite, in single precision."""
    return scores.float().clamp(-_LARGEST, _LARGEST)


def cells(scores: Tensor, counted: Tensor, events: Tensor, quantiles: int) -> tuple[Tensor, Tensor]:
    """Rising points, and for each side, (2, points), how many scores lie up to each one's cell."""
    if not len(scores):
        return scores, torch.zeros(2, 0, dtype=torch.int32, device=scores.device)
    is_on_side = torch.stack([counted & ~events, counted & events])
    sizes = is_on_side.sum(dim=1, keepdim=True)
    sides = _sorted(torch.where(is_on_side, scores, torch.inf))
    points = _sorted(sides.gather(1, _quantile_ranks(sizes, quantiles, len(scores))).flatten())
    so_far = torch.searchsorted(sides, _borders(points).repeat(2, 1), right=True)
    return points, so_far.minimum(sizes).int()


def _sorted(values: Tensor) -> Tensor:
    if values.is_cpu:  # where NumPy sorts ten times as fast
        return torch.from_numpy(np.sort(values.numpy()))
    return values.sort().values


def _quantile_ranks(sizes: Tensor, quantiles: int, most: int) -> Tensor:
    """`ranking.quantile_ranks` of each size, with the last rank repeated to fill up."""
    ranks = torch.arange(min(quantiles, most), device=sizes.device).expand(2, -1)
    if most > quantiles:
        high, low = _shares_in_fixed_point(quantiles, sizes.device)
        spaced = (sizes * high + (sizes * low >> _DIGITS)) >> _DIGITS
        ranks = torch.where(sizes > quantiles, spaced, ranks)
    return ranks.minimum(sizes - 1).clamp(min=0)


@functools.cache
def _shares_in_fixed_point(quantiles: int, device: torch.device) -> Tensor:
    """In float32, which is all that MPS has, a share of millions would miss its rank."""
    shares = (quantile_shares(quantiles) * 2.0 ** (2 * _DIGITS)).astype(np.int64)
    return torch.from_numpy(np.stack(np.divmod(shares, 1 << _DIGITS))).to(device)


def _borders(points: Tensor) -> Tensor:
    """The highest score that is as near to each point as to the next."""
    low, high = points[:-1], points[1:]
    middle = low / 2 + high / 2
    was_rounded_up = (middle - low > high - middle) & high.isfinite()
    middle = torch.where(was_rounded_up, middle.nextafter(low), middle).clamp(low, high)
    return torch.cat([middle, torch.full_like(points[:1], torch.inf)])
