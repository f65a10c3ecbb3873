"""A live run's record, from claiming its folder to publishing it. The first rank keeps it."""

import json
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from honesteval._utils.environment import environment
from honesteval._utils.files import PathLike
from honesteval._utils.nested import merged
from honesteval._utils.secrets import masked
from honesteval.core.arrays import join
from honesteval.core.exhibits import SHOWN_MISTAKES
from honesteval.core.predictions.origins import record_origins
from honesteval.core.predictions.store import PROGRESS, TEST, Predictions
from honesteval.core.result import Result
from honesteval.core.score import Check, Scores
from honesteval.engine.checks.selection import selected_on_test, selection_of
from honesteval.engine.loading.input_hashes import input_of
from honesteval.engine.loading.origins import seen_origins
from honesteval.engine.loop import Loop
from honesteval.engine.model.description import describe_checkpoint
from honesteval.runs import folder
from honesteval.runs.conclude import conclude
from honesteval.runs.provenance import base_provenance
from honesteval.runs.resume import refuse_changes, unfinished_record
from honesteval.runs.run import Run


@dataclass
class Recording:
    stack: ExitStack
    loop: Loop

    def open(
        self,
        known: dict[str, Any],
        split: str | None,
        checkpoint: PathLike | None,
        out: PathLike | None,
        resume: bool,
    ) -> None:
        plan, tracking = self.loop.settings.plan, self.loop.settings.tracking
        record = merged(base_provenance(split), describe_checkpoint(checkpoint), environment())
        sizes = {name: loader_pass.size for name, loader_pass in self.loop.passes.items()}
        record = merged(record, known, {"data": {"sizes": sizes}})
        self._selections = []
        for file in record["checkpoint"].get("members") or [record["checkpoint"]]:
            if file.get("path") and (chosen := selection_of(Path(file["path"]))):
                file["selection"] = {k: v for k, v in chosen.items() if k != "input_hashes"}
                self._selections.append(chosen)
        # Through JSON now, so that what cannot be saved fails before the model runs.
        record = {**masked(record), "evaluation": plan.to_json()}
        self._record = json.loads(json.dumps(record))
        self._folder = self.stack.enter_context(folder.claimed(out, resume))
        if self._folder is not None and resume:
            earlier = unfinished_record(self._folder)
            refuse_changes(earlier, self._record, plan)
            self._record |= {"id": earlier["id"], "resumed_from": earlier["time"]}
            self.loop.collector.save_to(Predictions.open(self._folder, PROGRESS))
        elif self._folder is not None:
            self.loop.collector.save_to(Predictions(self._folder))
            self.loop.saved.notes["record"] = self._record
            self.loop.saved.flush()
        has_report = self._folder is not None or bool(tracking)
        self._shows_inputs = has_report and self.loop.settings.previews
        self._publish = self.stack.enter_context(folder.publishing(tracking, self._record["id"]))

    def finish(
        self, checks: list[Check], scores: Scores, severity: dict[str, float], precision: str
    ) -> Result:
        """Every rank gets the result, and the first alone writes and logs it.

        `precision` is the one that the model was seen to run in.
        """
        saved, made = self.loop.saved, []
        # A file's name may tell as much as its content.
        own = seen_origins(self.loop.passes[TEST], with_files=self.loop.settings.previews)
        origins = [part for theirs in self.loop.ranks.gather(own) for part in theirs]

        def conclude_and_share() -> tuple[Result, dict[str, Any]]:
            # A new record: the one in the progress file is what a resumed run is compared with.
            self._record = merged(self._record, {"hardware": {"precision": precision}})
            if len({tuple(part) for part in origins}) == 1:
                known = join(origins)
                record_origins(saved, known.pop("ids"), known)
            made.append(self._conclude(checks, scores, severity))
            return replace(made[0], _run=None), saved.facts  # without its predictions

        shared, saved.facts = self.loop.ranks.on_first(conclude_and_share)
        if made:
            return made[0]
        in_memory = saved if shared.path is None else None
        run = Run(shared.provenance, shared.path, in_memory, self.loop.settings.plan)
        return replace(shared, _run=run)

    def _conclude(self, checks: list[Check], scores: Scores, severity: dict[str, float]) -> Result:
        saved, split = self.loop.saved, self._record["data"]["split"]
        tainted = (selected_on_test(s, saved.identity(TEST), split) for s in self._selections)
        checks = checks + next(filter(None, tainted), [])
        self.loop.collector.record_reading()
        saved.facts |= {
            "checks": saved.facts["checks"] + [asdict(check) for check in checks],
            "metrics": {key: asdict(score) for key, score in scores.items()},
            "severity": severity,
        }
        saved.close()
        result = conclude(self.loop.settings.plan, saved, self._record)
        self._publish(
            result, self._folder, self._worst_inputs(result) if self._shows_inputs else {}
        )
        return result

    def _worst_inputs(self, result: Result) -> dict[Any, Any]:
        ids = np.asarray(Run.of(result).analysis.mistakes().get("id", [])).tolist()
        ids = ids[:SHOWN_MISTAKES]
        items = {sample_id: self.loop.passes[TEST].item(sample_id) for sample_id in ids}
        target_key = self.loop.settings.target_key
        return {key: input_of(item, target_key) for key, item in items.items() if item is not None}
