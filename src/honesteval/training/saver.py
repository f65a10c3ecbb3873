"""`CheckpointSaver`: the best and the last weights, and a record of how the best were chosen."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import torch
from annotated_types import Ge

from honesteval._utils.files import PathLike, replacing
from honesteval.core.errors import InputError, listed, warn
from honesteval.core.options import conform
from honesteval.core.predictions.hashing import fingerprint
from honesteval.engine.checks.selection import (
    BEST,
    LAST,
    SELECTION_KEY,
    hashes_to_keep,
    selection_of,
    tally,
)
from honesteval.engine.distributed import Ranks
from honesteval.engine.model.forward import Model
from honesteval.sources.models.checkpoints import read_checkpoint
from honesteval.training.hooks import Hook, Moment, Validation, is_first_rank, last_of
from honesteval.training.validation import EvaluatorHook
from honesteval.training.weights import weights_of

_START_AFRESH = "Name a new folder, or delete that checkpoint to start afresh."


class CheckpointSaver(Hook):
    """Writes `model_last.pth`, and `model_best.pth` as selected by the `EvaluatorHook` before it.

    Args:
        folder: Where the checkpoints go.
        save_freq: Also write `epoch_N.pth` every so many epochs.
        extra: Gives more to save, such as the optimiser's state.

    Example:
        >>> model, loader = torch.nn.Linear(4, 2), [(torch.randn(40, 4), torch.arange(40) % 2)]
        >>> evaluator = he.Evaluator(he.Classification(2))
        >>> saver = he.training.CheckpointSaver("checkpoints")
        >>> hooks = he.training.Hooks([he.training.EvaluatorHook(evaluator, loader), saver])
        >>> values = hooks.after_epoch(model)
        >>> torch.load(saver.best_path)["epoch"]
        1
    """

    def __init__(
        self,
        folder: PathLike,
        save_freq: int | None = None,
        *,
        extra: Callable[[], Mapping[str, Any]] | None = None,
    ) -> None:
        self._folder = Path(folder).expanduser().absolute()
        self.best_path = self._folder / BEST
        self.last_path = self._folder / LAST
        self._save_freq = conform(save_freq, Annotated[int, Ge(1)] | None, "save_freq")
        self._extra = conform(extra, Callable[[], Any] | None, "extra")
        self._judge: EvaluatorHook | None = None
        self._best: dict[str, Any] | None = None  # the record in model_best.pth
        self._inherited = False  # that record is not yet known to compare with this training's
        self._candidates = 0
        self._best_is_anothers = False  # it is from before this training began at epoch 1
        # Why model_best.pth may not be the weights that are meant. A final run saves them.
        self._doubts: list[str] = []
        if self._folder.exists() and not self._folder.is_dir():
            raise InputError(f"{self._folder} is a file.\nName a folder for the checkpoints.")

    def _join(self, earlier: Sequence[Hook], later: Sequence[Hook], evaluate: bool) -> None:
        self._judge = last_of(EvaluatorHook, earlier)
        if self._judge is None and last_of(EvaluatorHook, later):
            raise InputError(
                "the CheckpointSaver stands before its EvaluatorHook, so it would have no value "
                "to select by.\nPut the EvaluatorHook first."
            )
        if any(isinstance(h, CheckpointSaver) and h._folder == self._folder for h in earlier):
            raise InputError(f"two savers write to {self._folder}.\nGive each a folder of its own.")
        if self._judge is not None and evaluate and self.best_path.exists():
            self._inherit(self._judge.select)

    def _inherit(self, metric: str) -> None:
        self._best, self._inherited = selection_of(self.best_path), True
        if self._best is None:
            read_checkpoint(self.best_path)  # says so if it is damaged
            raise InputError(f"{self.best_path} does not say how it was chosen.\n{_START_AFRESH}")
        if self._best["metric"] != metric:
            raise InputError(
                f"{self.best_path} was selected by {self._best['metric']}, and this training "
                f"selects by {metric}.\n{_START_AFRESH}"
            )
        self._candidates = self._best["candidates"]
        # The tensor is mapped from the file, and Windows cannot replace a file that is mapped.
        self._best["input_hashes"] = self._best["input_hashes"].clone()

    def __call__(self, model: Model, moment: Moment) -> None:
        validation = moment.validations.get(self._judge) if self._judge else None
        if validation is None and moment.after in ("step", "validation"):
            return

        def save() -> None:
            with weights_of(model) as weights:
                self._save_all(weights, moment, validation)

        ranks = Ranks(self._judge is not None and self._judge.settings.distributed)
        if ranks.many or is_first_rank():
            ranks.on_first(save)

    def _save_all(
        self, weights: dict[str, Any], moment: Moment, validation: Validation | None
    ) -> None:
        content = {
            **(self._extra() if self._extra else {}),
            "state_dict": weights,
            "epoch": moment.epoch,
            "step": moment.step,
        }
        if validation is not None and self._is_best(validation, content):
            record = self._record(validation, moment)
            self._save({**content, SELECTION_KEY: record}, self.best_path)
            self._best, self._best_is_anothers = record, False
            self._doubts.clear()
        self._save({**content, **tally(self._best, self._candidates)}, self.last_path)
        if moment.after == "epoch" and self._save_freq and moment.epoch % self._save_freq == 0:
            self._save(content, self._folder / f"epoch_{moment.epoch}.pth")
        if moment.after == "train" and self._inherited:
            self._doubt(
                f"no evaluation took place, so {self.best_path} is still an earlier training's. "
                f"{_START_AFRESH}"
            )
        if moment.after == "train" and not self._best_is_anothers:
            # Another training's file stays as it is, since its runs have recorded the file's hash.
            self._count_losers()

    def _count_losers(self) -> None:
        """Those that came after the best and lost were candidates too."""
        if self._best and self._best["candidates"] != self._candidates:
            self._best["candidates"] = self._candidates
            best = torch.load(self.best_path, "cpu", weights_only=True)
            self._save({**best, SELECTION_KEY: self._best}, self.best_path)

    def _is_best(self, validation: Validation, content: Mapping[str, Any]) -> bool:
        assert self._judge is not None
        score, metric = validation.selected, self._judge.select
        if score.definition.higher_is_better is None:
            raise InputError(
                f"{metric} is neither better higher nor lower.\nSelect by another metric, or give "
                "a CustomMetric its higher_is_better."
            )
        if self._inherited:
            self._refuse_incomparable(validation, content)
            self._inherited = False
        if score.value is None:
            warn(f"{metric} is {score.reason}, so these weights cannot be selected.")
            return False
        self._candidates += 1
        if self._best is None:
            return True
        gain = score.value - self._best["value"]
        return gain > 0 if score.definition.higher_is_better else gain < 0

    def _refuse_incomparable(self, validation: Validation, content: Mapping[str, Any]) -> None:
        assert self._best is not None
        now = _basis(validation)
        changes = {
            "under another definition of the metric": "definition",
            "on other samples or labels": "labels_fingerprint",
        }
        causes = [cause for cause, key in changes.items() if self._best[key] != now[key]]
        if _shapes(read_checkpoint(self.best_path)) != _shapes(content):
            causes.append("for another network")
        if causes:
            raise InputError(
                f"{self.best_path} was selected {' and '.join(causes)}, so it cannot compete "
                f"with this training.\n{_START_AFRESH}"
            )
        # Only a doubt: preprocessing on another machine may differ in the last bit.
        if self._best["fingerprint"] != now["fingerprint"]:
            self._doubt(
                f"{self.best_path} was selected on inputs that differ from today's, so its "
                f"{self._best['metric']} may not compare. {_START_AFRESH}"
            )
        if content["epoch"] <= 1 and content["step"] <= self._best["step"]:
            self._best_is_anothers = True
            self._doubt(
                f"{self.best_path} is from an earlier training, and stays unless its "
                f"{self._best['metric']} of {self._best['value']:.4g} is beaten. {_START_AFRESH}"
            )

    def _doubt(self, message: str) -> None:
        warn(message)  # now, while the training can still be stopped
        self._doubts.append(message)

    def _record(self, validation: Validation, moment: Moment) -> dict[str, Any]:
        assert self._judge is not None
        return {
            "metric": self._judge.select,
            "value": validation.selected.value,
            "split": self._judge.split,
            "candidates": self._candidates,
            "epoch": moment.epoch,
            "step": moment.step,
            **_basis(validation),
            "input_hashes": hashes_to_keep(validation.samples),
        }

    def _save(self, content: Mapping[str, Any], path: Path) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        for leftover in self._folder.glob(f".{path.name}.*.part"):  # of a save that was killed
            leftover.unlink(missing_ok=True)
        with replacing(path) as scratch:
            with scratch.open("wb") as file:
                torch.save(content, file)
            if unsafe := torch.serialization.get_unsafe_globals_in_checkpoint(scratch):
                raise InputError(
                    f"{path.name} would hold {listed(unsafe)}, which weights_only=True does not "
                    "load.\nSave tensors, plain numbers, text, lists and dicts only."
                )


def _basis(validation: Validation) -> dict[str, Any]:
    """What two values must share if they are to be compared."""
    samples, definition = validation.samples, validation.selected.definition
    return {
        "definition": f"{definition.text} Ignored labels: {list(definition.ignored_labels)}.",
        "higher_is_better": definition.higher_is_better,
        "n_samples": len(samples["ids"]),
        "fingerprint": fingerprint(samples),
        "labels_fingerprint": fingerprint({k: samples[k] for k in samples if k != "input_hashes"}),
    }


def _shapes(content: Mapping[str, Any]) -> dict[str, Any]:
    return {name: getattr(value, "shape", None) for name, value in content["state_dict"].items()}
