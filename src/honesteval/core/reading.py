"""How a run's batches are read: declared, or settled once, and then held and recorded."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from honesteval.core import batches
from honesteval.core.arrays import Array
from honesteval.core.batches import OUTPUT_KEYS, TARGET_KEYS, Entry
from honesteval.core.errors import InputError, listed
from honesteval.core.score import Check

_OUTPUT, _TARGET = "output", "target"
_INNER_OUTPUT = "inner_output"  # within the entry that output_key names
# Keys that stand together in one batch for good reasons.
_COMPANIONS = (("segment", "instance"), ("depth", "mask"))


class Undecided(Exception):
    """This batch can be read in two ways, and a later one may tell which."""


@dataclass
class Reading:
    """What has been settled for one run, under the names that `provenance["reading"]` has."""

    output_key: Entry | None = None
    target_key: Entry | None = None
    own_target_keys: Sequence[str] = ()  # the task's, which go before the usual ones
    integer_targets: bool = False
    choices: dict[str, Any] = field(default_factory=dict)
    doubts: list[Check] = field(default_factory=list)
    may_wait: bool = False  # whether a batch can be put aside until another tells more

    def doubt(self, check: Check) -> None:
        if check not in self.doubts:
            self.doubts.append(check)

    def settle(self, option: str, answer: Any) -> None:
        """This batch shows the answer, so all others must agree with it."""
        earlier = self.choices.setdefault(option, answer)
        if earlier != answer:
            raise InputError(
                f"some batches can only be read with {option}={answer}, and others were read with "
                f"{option}={earlier}.\nGive all batches one layout, and declare it as {option}."
            )

    def choose(self, option: str, default: Any, doubt: Check) -> Any:
        """This batch does not show the answer: take the run's, else `default` with a check."""
        if option not in self.choices:
            if self.may_wait:
                raise Undecided
            self.choices[option] = default
            self.doubt(doubt)
        return self.choices[option]

    def declared_output(self, output: Any) -> Any:
        """The entry that `output_key` names, or all of the output."""
        key = self.output_key
        if key is None:
            return output
        self.choices[_OUTPUT] = key
        entries = _all_entries(output)
        if isinstance(key, int) and key not in entries and -len(entries) <= key < len(entries):
            return list(entries.values())[key]  # by place, as Hugging Face outputs allow
        if key not in entries:
            found = (
                f"the entries {listed(entries, 10)}" if entries else f"one {type(output).__name__}"
            )
            raise InputError(
                f"output_key is {key!r}, and the model returned {found}.\n"
                "Name an entry of its output, or leave output_key out."
            )
        return entries[key]

    def prediction(self, output: Any, keys: Sequence[str] = OUTPUT_KEYS) -> Any:
        """The tensor in a tuple, a dict or a Hugging Face output: the same entry in every batch."""
        if hasattr(output, "shape"):
            return output
        entries = batches.output_entries(output, keys)
        question = _OUTPUT if self.output_key is None else _INNER_OUTPUT
        entry = self._held(question, list(entries))
        # What is called by the task's first name, such as `logits`, is plainly meant.
        rivals = [] if entry == keys[0] else _rival_outputs(entries, entry)
        if rivals:
            message = (
                f"entry {entry!r} of the model's output was scored, and "
                f"{listed(map(repr, rivals))} would fit too. Name the prediction with output_key."
            )
            self.doubt(Check("ambiguous-output", message))
        return entries[entry]

    def member_prediction(self, output: Any) -> Any:
        """The same for one member of an ensemble, whose fellows may answer in other forms."""
        own = Reading(self.output_key)
        prediction = own.prediction(output)
        for question, answer in own.choices.items():
            self.choices.setdefault(question, answer)
        for check in own.doubts:
            self.doubt(check)
        return prediction

    def split(self, batch: Any, set_name: str = "test") -> tuple[Any, Any]:
        """A batch's input and target. Each set keeps to one entry, as each may have its own."""
        question = _TARGET if set_name == "test" else f"{_TARGET}_of/{set_name}"
        if self.target_key is not None:
            if batches.has_entry(batch, self.target_key):
                self.choices[question] = self.target_key
            elif not set_name.startswith("ood"):
                raise InputError(
                    f"target_key is {self.target_key!r}, and a batch has {_described(batch)}.\n"
                    "Name one of its entries, or leave target_key out."
                )
            return batches.split(batch, self.target_key)
        if isinstance(batch, (tuple, list)) and len(batch) > 1:
            if question not in self.choices and not set_name.startswith("ood"):
                self._doubt_later_entries(batch)
            self.choices.setdefault(question, 1)
            return batch[0], batch[1]
        offered = (*self.own_target_keys, *TARGET_KEYS) if isinstance(batch, Mapping) else ()
        keys = [key for key in offered if key in batch]
        if not keys:
            return batches.split(batch)
        entry = self._held(question, keys)
        if entry in self.own_target_keys:
            # The usual target key stays out of the input, whose hash runs are compared by.
            return batches.split(batch)[0], batch[entry]
        if not set_name.startswith("ood") and (rivals := self._rival_targets(batch, entry, keys)):
            message = (
                f"the batch has {listed([entry, *rivals])}, and {entry!r} was taken for the "
                "target. Name the one that is meant with target_key."
            )
            self.doubt(Check("ambiguous-target", message))
        return batches.split(batch, entry)

    def _doubt_later_entries(self, batch: Sequence[Any]) -> None:
        rivals = [place for place in range(2, len(batch)) if _is_like(batch[place], batch[1])]
        if rivals:
            message = (
                f"entry 1 of the batch was taken for the target, and {listed(rivals)} would fit "
                "too. Set target_key=1, or name the one that is meant."
            )
            self.doubt(Check("ambiguous-target", message))

    def _held(self, question: str, entries: Sequence[Entry]) -> Any:
        """The entry that was settled; in a batch that lacks it, the likeliest, with a check."""
        entry = self.choices.setdefault(question, entries[0])
        if entry in entries:
            return entry
        self._doubt_change(question, entry, entries[0])
        return entries[0]

    def _doubt_change(self, question: str, first: Entry, other: Entry) -> None:
        what = _TARGET if question.startswith(_TARGET) else _OUTPUT
        message = (
            f"the {what} was entry {first!r} of some batches, and {other!r} of others. Give all "
            f"batches the same entries, and name the right one with {what}_key."
        )
        self.doubt(Check(f"ambiguous-{what}", message))

    def _rival_targets(self, batch: Mapping[str, Any], entry: str, keys: list[str]) -> list[str]:
        def extent(key: str) -> list[int]:
            return [size for size in getattr(batch[key], "shape", ()) if size != 1]

        unfit_types = "bool|float" if self.integer_targets else "bool"
        return [
            key
            for key in keys
            if key != entry
            and extent(key) == extent(entry)
            and (entry, key) not in _COMPANIONS
            and not re.search(unfit_types, str(getattr(batch[key], "dtype", "")))
        ]

    def to_json(self) -> dict[str, Any]:
        return {"choices": dict(self.choices), "doubts": [asdict(check) for check in self.doubts]}

    def absorb(self, other: Mapping[str, Any]) -> None:
        """Take in what another rank, accumulator or attempt has settled, from its `to_json`."""
        for question, answer in other.get("choices", {}).items():
            if not question.startswith((_OUTPUT, _INNER_OUTPUT, _TARGET)):
                self.settle(question, answer)
            elif self.choices.setdefault(question, answer) != answer:
                self._doubt_change(question, self.choices[question], answer)
        for check in other.get("doubts", ()):
            self.doubt(Check(**check))


@dataclass(frozen=True)
class Batch:
    """One batch, as a task's `read` and `measure_on_device` get it.

    Attributes:
        raw: What the loader gave; None under `score` and `Accumulator`, which have no loader.
        ids: The id of each sample.
        role: The set that it is of: `test`, `calibration`, `train`, `ood` or `shift`.
        seed: The evaluation's seed.
        reading: What the run has settled so far; use it through the methods below.

    Example:
        >>> batch = he.extend.Batch(None, ids=np.arange(2))
        >>> batch.prediction({"loss": np.float64(0.3), "logits": np.eye(2)}).shape
        (2, 2)
    """

    raw: Any
    ids: Array
    role: str = "test"
    seed: int = 0
    reading: Reading = field(default_factory=Reading)

    @property
    def labelled(self) -> bool:
        """Whether its targets mean anything. Those of an out-of-distribution set do not."""
        return self.role != "ood"

    def prediction(self, output: Any, keys: Sequence[str] = OUTPUT_KEYS) -> Any:
        """The tensor in a model's tuple or dict, by the first of `keys` that it has.

        The run keeps to that entry, records it, and raises a check if another fits as well.
        """
        return self.reading.prediction(output, keys)

    def settle(self, option: str, answer: str | int) -> None:
        """Record what this batch shows of its layout. One that shows otherwise is an error."""
        self.reading.settle(option, answer)

    def choose(self, option: str, default: str | int, doubt: Check) -> Any:
        """The run's answer to what this batch does not show.

        The batch is read again once another has settled it. If none does, the answer is `default`,
        and the run reports `doubt`.
        """
        return self.reading.choose(option, default, doubt)


def _all_entries(output: Any) -> dict[Entry, Any]:
    if isinstance(output, Mapping):
        return dict(output)
    if hasattr(output, "_asdict"):
        return output._asdict()
    if isinstance(output, tuple | list):
        return dict(enumerate(output))
    return {} if hasattr(output, "shape") else dict(getattr(output, "__dict__", {}))


def _rival_outputs(entries: Mapping[Entry, Any], entry: Entry) -> list[Entry]:
    """Those of its shape; or, as under deep supervision, a larger map with as many channels."""
    chosen = entries[entry]
    shape = tuple(getattr(chosen, "shape", ()))

    def fits(other: Any) -> bool:
        own = tuple(getattr(other, "shape", ()))
        both_are_maps = len(shape) > 3 and len(own) == len(shape)
        is_finer_map = both_are_maps and own[:2] == shape[:2] and own > shape
        return other is not chosen and (own == shape or is_finer_map)

    return [key for key, other in entries.items() if fits(other)]


def _is_like(entry: Any, target: Any) -> bool:
    """Of the target's shape and dtype, and not the samples' indices, which many datasets add."""
    if not hasattr(entry, "dtype") or not hasattr(target, "dtype"):
        return False
    if entry.shape != target.shape or entry.dtype != target.dtype:
        return False
    are_integers = entry.ndim == 1 and "int" in str(entry.dtype)
    return not are_integers or len(set(entry.tolist())) < len(entry)


def _described(batch: Any) -> str:
    if isinstance(batch, Mapping):
        return f"the keys {listed(batch, 10)}"
    return f"{len(batch)} entries" if isinstance(batch, tuple | list) else "no entries"
