"""A live run's record, from claiming its folder to publishing it. The first rank keeps it."""

import json
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from honesteval.core.environment import environment
from honesteval.core.files import PathLike
from honesteval.core.options import to_spec
from honesteval.core.plan import Plan
from honesteval.core.result import Check, Result, Scores
from honesteval.core.secrets import masked
from honesteval.core.store import PROGRESS, TEST, Predictions
from honesteval.engine import folder, resuming
from honesteval.engine.describing import describe_checkpoint
from honesteval.engine.loop import Loop
from honesteval.engine.reading import Reading, input_of
from honesteval.engine.scoring import base_provenance, conclude, merged
from honesteval.engine.selection import selected_on_test, selection_of


@dataclass
class Recording:
    stack: ExitStack
    loop: Loop
    readings: Mapping[str, Reading]
    plan: Plan

    def open(
        self,
        known: dict[str, Any],
        split: str | None,
        checkpoint: PathLike | None,
        out: PathLike | None,
        resume: bool,
        tracking: Any,
    ) -> None:
        record = merged(base_provenance(split), describe_checkpoint(checkpoint), environment())
        sizes = {name: reading.size for name, reading in self.readings.items()}
        record = merged(record, known, {"data": {"sizes": sizes}})
        self._selections = []
        for file in record["checkpoint"].get("members") or [record["checkpoint"]]:
            if file.get("path") and (chosen := selection_of(Path(file["path"]))):
                file["selection"] = {k: v for k, v in chosen.items() if k != "input_hashes"}
                self._selections.append(chosen)
        # Through JSON now, so that what cannot be saved fails before the model runs.
        record = {**masked(record), "evaluation": self.plan.to_json()}
        self._record = json.loads(json.dumps(record))
        self._folder = self.stack.enter_context(folder.claimed(out, resume))
        if self._folder is not None and resume:
            earlier = resuming.unfinished_record(self._folder)
            resuming.refuse_changes(earlier, self._record)
            self._record |= {"id": earlier["id"], "resumed_from": earlier["time"]}
            self.loop.saved = Predictions.open(self._folder, PROGRESS)
        elif self._folder is not None:
            self.loop.saved = Predictions(self._folder)
            self.loop.saved.notes["record"] = self._record
            self.loop.saved.flush()
        self._has_report = self._folder is not None or bool(tracking)
        self._publish = self.stack.enter_context(folder.publishing(tracking, self._record["id"]))

    def finish(self, checks: list[Check], scores: Scores, severity: dict[str, float]) -> Result:
        """Every rank gets the result, and the first alone writes and logs it."""
        saved, made = self.loop.saved, []

        def conclude_and_share() -> tuple[Result, dict[str, Any]]:
            made.append(self._conclude(checks, scores, severity))
            return replace(made[0]), saved.facts  # the copy is without its predictions

        result, saved.facts = self.loop.ranks.on_first(conclude_and_share)
        if result.path is None:
            vars(result)["_saved"] = saved
        return made[0] if made else result

    def _conclude(self, checks: list[Check], scores: Scores, severity: dict[str, float]) -> Result:
        saved, split = self.loop.saved, self._record["data"]["split"]
        tainted = (selected_on_test(s, saved.identity(TEST), split) for s in self._selections)
        checks = checks + next(filter(None, tainted), [])
        saved.facts |= {
            "checks": [asdict(check) for check in self.loop.checks + checks],
            "metrics": {key: asdict(score) for key, score in scores.items()},
            "severity": severity,
            "task": to_spec(self.plan.task),
        }
        saved.close()
        result = conclude(self.plan, saved, self._record)
        self._publish(result, self._folder, self._worst_inputs(result) if self._has_report else {})
        return result

    def _worst_inputs(self, result: Result) -> dict[Any, Any]:
        ids = np.asarray(result._analysis.mistakes().get("id", [])).tolist()
        items = {sample_id: self.readings[TEST].item(sample_id) for sample_id in ids}
        return {key: input_of(item) for key, item in items.items() if item is not None}
