"""From a vocabulary's logits to a few numbers a token, on the device where the logits are."""

from typing import NamedTuple

import numpy as np
import torch

from honesteval.core.arrays import Array, Floats
from honesteval.core.transfers import fetch, send

# Logits that are copied and widened at a time. On a CPU they stay in its cache.
_BLOCK_ON_CPU, _BLOCK_ON_GPU = 1 << 18, 1 << 24


class TokenScores(NamedTuple):
    """An entry for each predicted token."""

    nll: Floats  # NaN where the logits hold NaN or +inf
    is_hit: Array  # whether it has the highest logit, and the lowest id among those that do


class DocumentScores(tuple[TokenScores, ...]):
    """The output of a model that has scored the tokens of each text itself."""


def score_tokens(logits: torch.Tensor, rows: Array, places: Array, tokens: Array) -> TokenScores:
    """For `logits[rows, places]` of an (N, T, V) tensor, which predict `tokens`."""
    logits = logits.detach()
    row, place, token = send([rows, places, tokens], logits.device)
    wide = torch.promote_types(logits.dtype, torch.float32)
    per_block = max(1, (_BLOCK_ON_CPU if logits.is_cpu else _BLOCK_ON_GPU) // logits.shape[2])
    highest, total = torch.empty(2, len(row), dtype=wide, device=logits.device)
    for start in range(0, len(row), per_block):
        part = slice(start, start + per_block)
        block = logits[row[part], place[part]].to(wide)  # a copy, so it may be changed
        torch.amax(block, dim=1, out=highest[part])
        torch.sum(block.sub_(highest[part, None]).exp_(), dim=1, out=total[part])
    own = logits[row, place, token].to(wide)
    is_hit = own == highest
    # argmax costs as much as all the rest. It is needed only for a tie, which makes the total 2.
    may_tie = (is_hit & (total >= 2)).nonzero()[:, 0]
    for tied in may_tie.split(per_block):
        is_hit[tied] = logits[row[tied], place[tied]].argmax(dim=1) == token[tied]
    (found,) = fetch([{"own": own, "highest": highest, "total": total, "is_hit": is_hit}])
    wanted, best, sums = (found[name].astype(np.float64) for name in ("own", "highest", "total"))
    with np.errstate(invalid="ignore"):
        return TokenScores(best - wanted + np.log(sums), found["is_hit"])
