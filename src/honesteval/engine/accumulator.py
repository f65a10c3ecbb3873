"""`Accumulator`: an evaluation that the user's own loop feeds, a batch at a time."""

import copy
from collections.abc import Mapping
from typing import Any, Self

from numpy.typing import ArrayLike

from honesteval._utils.files import PathLike
from honesteval.core.batches import leaves, required_target
from honesteval.core.doubts import collecting_doubts
from honesteval.core.errors import InputError
from honesteval.core.options import to_spec
from honesteval.core.predictions.store import TEST, Predictions
from honesteval.core.reading import Batch
from honesteval.core.result import Result
from honesteval.core.task import TEXT_KINDS, Task
from honesteval.engine.collector import Collector, Unread, reading_for
from honesteval.engine.loading.given_arrays import as_batch, as_sequences, count_targets
from honesteval.engine.loading.sample_columns import refuse_other_length
from honesteval.engine.loading.sample_ledger import SampleLedger, with_whole_columns
from honesteval.runs import folder
from honesteval.runs.conclude import conclude
from honesteval.runs.plan import CheckChoice, LeadChoice, MetricChoice, Plan
from honesteval.runs.provenance import new_record, users_provenance


class Accumulator:
    """Collects outputs and targets from your own loop, as a torchmetrics metric does.

    `compute` gives what `score` gives for the same samples, however they were divided into
    batches and among accumulators. An accumulator pickles.

    Args:
        task: What the model does, such as `Classification(10)`. The task says whether outputs are
            logits or probabilities.
        metrics, intervals, checks, strict, seed, lead, split, out, tracking, provenance: As for
            `score`.
        distributed: Every rank then calls `compute`, and all get the numbers of all ranks'
            samples. Give `ids`, so that those which a sampler pads with count once.

    Example:
        >>> meter = he.Accumulator(he.Classification(2), intervals=False)
        >>> meter.update(torch.tensor([[2.0, 0.0], [0.0, 1.0]]), torch.tensor([0, 1]))
        >>> meter.update(torch.tensor([[3.0, 1.0], [0.0, 2.0]]), torch.tensor([1, 1]))
        >>> meter.compute().metrics["cls/Acc"].value
        0.75
    """

    def __init__(
        self,
        task: Task,
        *,
        metrics: MetricChoice = (),
        intervals: bool = True,
        checks: CheckChoice = True,
        strict: CheckChoice = False,
        seed: int = 0,
        lead: LeadChoice = None,
        split: str | None = None,
        out: PathLike | None = None,
        tracking: folder.TrackingChoice = None,
        provenance: Mapping[str, Any] | None = None,
        distributed: bool = False,
    ) -> None:
        self._plan = Plan.of(
            task,
            metrics=metrics,
            intervals=intervals,
            checks=checks,
            strict=strict,
            seed=seed,
            lead=lead,
        )
        task.prepare((), self._plan.named_metrics)
        if out is not None and not distributed:  # among ranks, only the first may look
            folder.refuse_taken(out)
        self._split, self._provenance = split, users_provenance(provenance)
        self._out, self._tracking, self._distributed = out, tracking, distributed
        self.reset()

    def reset(self) -> None:
        """Forget every sample, as between two epochs."""
        self._collector = Collector(self._plan.task, reading_for(self._plan.task))
        self._ledger = SampleLedger()

    def update(
        self,
        output: Any,
        target: Any,
        *,
        ids: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        metadata: Mapping[str, ArrayLike] | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> None:
        """Add a batch. It is copied, and no graph is kept. One that is refused adds nothing.

        Args:
            output: What the model returned, on any device: a tensor, an array, a tuple or a dict.
            target: The batch's labels or true values.
            ids: A number or a name for each sample. Without them, samples are numbered as they
                come.
            groups, metadata, sample_weight: As for `score`, for the samples of this batch. Give
                the same ones to every call.
        """
        if self._plan.task.target_kind in TEXT_KINDS:
            target = as_sequences(required_target(target), "target", {})
        else:
            target = as_batch(required_target(target), "target")
            output = as_batch(output, "output", target)
        n = count_targets(target)
        if n == 0:
            if any(leaf.ndim and 0 not in leaf.shape for leaf in leaves(output)):
                raise InputError("the target is empty and the output is not.\nGive one a sample.")
            return
        columns, entry = self._ledger.next_batch(n, ids, groups, metadata, sample_weight)
        refuse_other_length(columns, n)
        reading = self._collector.reading
        settled = copy.deepcopy((reading.choices, reading.doubts))
        batch = Batch(None, columns["ids"], TEST, self._plan.seed, reading)
        try:
            with collecting_doubts():
                self._collector.add(Unread(batch, columns, self._plan.task.read, (output, target)))
                self._collector.keep_doubts()
        except InputError:
            reading.choices, reading.doubts = settled
            raise
        self._ledger.absorb(entry)

    def merge(self, other: "Accumulator") -> Self:
        """Add the samples of another accumulator, which stays as it is. Returns this one.

        Args:
            other: One with the same task and seed. Without ids, its samples are appended.
        """
        if not isinstance(other, Accumulator) or other is self:
            raise InputError(f"{other!r:.80} is not another Accumulator.\nPass one to merge.")
        ours, theirs = (to_spec([meter._plan.task, meter._plan.seed]) for meter in (self, other))
        if ours != theirs or type(self._plan.task) is not type(other._plan.task):
            raise InputError(
                "the two accumulators differ in their task, its options or their seed.\n"
                "Make both with the same."
            )
        self._ledger.refuse_unlike(other._ledger)
        offset = 0 if self._ledger.has_ids else self._ledger.count
        joined = self._collector.copy()  # so that a refusal leaves this one as it was
        joined.absorb(other._collector, offset)
        self._collector = joined
        self._ledger.absorb(other._ledger)
        return self

    def compute(self, *, out: PathLike | None = None) -> Result:
        """The result of all samples so far. Updating may go on afterwards.

        Args:
            out: A run folder for this result, in place of the accumulator's own. No folder is
                written twice, so this is how each epoch gets one.
        """
        out = self._out if out is None else out
        if not self._distributed:
            result = self._conclude(self._collector.copy().finish(), self._record())
            folder.publish_result(result, out, self._tracking)
            return folder.announce(result)
        from honesteval.engine.distributed import Ranks  # imports torch
        from honesteval.engine.rank_merge import merged_over_ranks

        ranks = Ranks(distributed=True)
        saved = merged_over_ranks(ranks, self._collector.copy(), self._ledger)
        result = self._conclude(saved, ranks.on_first(self._record))

        def publish() -> Any:
            folder.publish_result(result, out, self._tracking)
            return result.path

        result.path = ranks.on_first(publish)
        return folder.announce(result)

    def _record(self) -> dict[str, Any]:
        return new_record(self._split, self._provenance)

    def _conclude(self, saved: Predictions, record: dict[str, Any]) -> Result:
        if TEST not in saved.sets:
            raise InputError("there are no samples.\nCall update before compute.")
        return conclude(self._plan, with_whole_columns(saved), record)
