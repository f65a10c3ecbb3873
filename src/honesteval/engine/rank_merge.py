"""The samples of every rank's accumulator, as one set of predictions on each rank."""

from dataclasses import asdict

import numpy as np

from honesteval.core.arrays import Fields, take
from honesteval.core.predictions.store import TEST, Predictions
from honesteval.core.score import Check
from honesteval.engine.collector import Collector
from honesteval.engine.distributed import Ranks
from honesteval.engine.loading.sample_ledger import SampleLedger


def merged_over_ranks(ranks: Ranks, own: Collector, ledger: SampleLedger) -> Predictions:
    """Without ids, the ranks' samples are appended in turn. With them, a repeat counts once."""
    for theirs in ranks.gather(own.reading.to_json()):
        own.reading.absorb(theirs)

    def finished() -> tuple[SampleLedger, list[Fields], dict[str, object]]:
        return ledger, own.finish().sets.get(TEST, []), own.reading.to_json()

    saved, total, by_rank = Predictions(), SampleLedger(), ranks.each(finished)
    for their_ledger, shards, reading in by_rank:
        total.refuse_unlike(their_ledger, repeats_allowed=True)
        own.reading.absorb(reading)
        for shard in shards:
            appended = {} if their_ledger.has_ids else {"ids": shard["ids"] + total.count}
            saved.share(TEST, {**shard, **appended})
        total.absorb(their_ledger)
    saved.facts = {**own.saved.facts, "reading": own.reading.to_json()}
    if not total.has_ids and _looks_padded([shards for _, shards, _ in by_rank if shards]):
        message = (
            "one rank's last sample is another's first, as when a DistributedSampler pads the "
            "ranks to one length, and it was counted twice. Give update the samples' ids."
        )
        saved.facts["checks"] = [asdict(Check("repeated-samples", message))]
    return saved


def _looks_padded(by_rank: list[list[Fields]]) -> bool:
    """The sampler ends the last rank with the first sample of one of the others."""
    if len(by_rank) < 2:
        return False
    last = _sample(by_rank[-1], -1)
    return any(_is_same(last, _sample(shards, 0)) for shards in by_rank[:-1])


def _sample(shards: list[Fields], end: int) -> Fields:
    fields = take(shards[end], end)
    return {name: np.asarray(value) for name, value in fields.items() if name != "ids"}


def _is_same(first: Fields, second: Fields) -> bool:
    """Labels alone agree by chance, so it takes real numbers or a map too."""
    if not any(value.dtype.kind == "f" or value.ndim for value in first.values()):
        return False
    for name, value in first.items():
        other = second[name]
        if value.shape != other.shape:
            return False
        # The size of its batch moves a sample's output in the last digits.
        is_real = value.dtype.kind == "f"
        close = is_real and np.allclose(value, other, rtol=1e-3, atol=1e-5, equal_nan=True)
        if not (close or np.array_equal(value, other)):
            return False
    return True
