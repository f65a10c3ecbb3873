"""A methods paragraph for a paper. It claims only what the run recorded."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from honesteval.core.display import number, recorded
from honesteval.core.errors import InputError
from honesteval.core.result import Result, Score
from honesteval.core.task import task_from_spec

_IN_WORDS = {
    "Acc": "accuracy",
    "MacroF1": "macro F1",
    "mF1": "macro F1",
    "mAcc": "mean class accuracy",
    "Loss": "loss",
    "PQ": "panoptic quality",
    "mIoU": "mean IoU",
    "ECE": "expected calibration error",
    "CoverageRate": "coverage of the prediction sets",
}
_ALSO_LEADING = ("cal/ECE", "post/cal/ECE", "post/CoverageRate", "ood/AUROC", "cal/QCE")


def leading_keys(result: Result) -> list[str]:
    """The few metrics that sum a run up: its first, the task's headline, calibration and OOD."""
    keys = list(result.metrics)[:1]
    with suppress(InputError):  # a task of the user's own may not be rebuilt from its options
        keys.append(task_from_spec(result.provenance["evaluation"]["task"]).headline)
    keys = [key for key in dict.fromkeys([*keys, *_ALSO_LEADING]) if key in result.metrics]
    following = [
        key
        for key, score in list(result.metrics.items())[:3]
        if key not in keys and score.ci and score.definition.higher_is_better is not None
    ]
    return keys + following[: max(3 - len(keys), 0)]


def methods(result: Result, keys: Sequence[str]) -> str:
    values = [_value(key, result.metrics[key]) for key in keys]
    setting = [_setting(result), *_particulars(result)]
    return " ".join([*setting, *values, *_intervals(result, keys), *_caveats(result)])


def _setting(result: Result) -> str:
    known = partial(recorded, result.provenance)

    def said(*parts: tuple[str, str]) -> list[str]:
        return [form.format(known(path)) for form, path in parts if known(path) is not None]

    def aside(facts: Sequence[str]) -> str:
        return f" ({', '.join(facts)})" if facts else ""

    model = known("model.name") or ("a model" if known("hardware.device") else "saved predictions")
    hashes = said(
        ("checkpoint SHA-256 {:.12}", "checkpoint.sha256"),
        ("weights SHA-256 {:.12}", "model.weights_sha256"),
    )
    weights = [*said(("revision {!s:.12}", "model.revision")), *hashes[:1]]
    data = known("data.name") or "the data"
    if known("data.split") != "unspecified":
        data = f"the {known('data.split')} split of {data}"
    sample = [
        *said(("{:,} samples", "data.n_samples"), ("{:,} groups", "data.n_groups")),
        *([f"{len(known('data.classes')):,} classes"] if known("data.classes") else []),
        *said(("revision {}", "data.revision"), ("fingerprint {:.12}", "data.fingerprint")),
    ]
    tools = said(("honesteval {}", "versions.honesteval"))
    where = said(("in {}", "hardware.precision"))
    if device := known("hardware.device"):
        tools += said(("PyTorch {}", "versions.torch"))
        where.append(f"on {known('hardware.accelerator') or device.split(':')[0].upper()}")
    how = " ".join([_and(tools), *where])
    return f"We evaluated {model}{aside(weights)} on {data}{aside(sample)} with {how}."


def _particulars(result: Result) -> list[str]:
    """What a reader would need to know, and would not assume."""
    known, sentences = partial(recorded, result.provenance), []
    if members := known("checkpoint.members"):
        sentences.append(f"The model is an ensemble of {len(members)} checkpoints.")
    elif passes := known("config.model.mc_dropout"):
        sentences.append(f"The model is an ensemble of {passes} passes with dropout.")
    elif known("evaluation.task.ensemble"):
        sentences.append("The model is an ensemble.")
    if metric := known("checkpoint.selection.metric"):
        split = known("checkpoint.selection.split")
        where = "" if split in (None, "unspecified") else f" on the {split} split"
        sentences.append(f"The checkpoint was selected by {_name(metric)}{where}.")
    if selection := known("data.selection"):
        sentences.append(_selection(selection))
    if ignored := known("data.ignored_labels"):
        scored = result.metrics.get("cls/Acc")
        left = f", which leaves {scored.n:,} samples" if scored else ""
        sentences.append(f"Labels equal to {' or '.join(map(str, ignored))} were ignored{left}.")
    method = known("evaluation.task.post_processing.name")
    if method and (size := known("data.sets.calibration.n_samples")):
        part = "the labelled part of " if ignored else ""
        sentences.append(f"Post-processing ({method}) was fitted on {part}{size:,} other samples.")
    return sentences


def _selection(record: object) -> str:
    rule = dict(record) if isinstance(record, dict) else {"by": record}
    whole = f" out of {rule.pop('of')}" if "of" in rule else ""
    how = ", ".join(f"{key} {value}" for key, value in rule.items() if value is not None)
    return f"The samples are a selection{whole} ({how})."


def _name(key: str) -> str:
    name = key.rpartition("/")[2]
    name = _IN_WORDS.get(name, name)
    name = f"out-of-distribution {name}" if key.startswith("ood/") else name
    return f"{name} after post-processing" if key.startswith("post/cal/") else name


def _value(key: str, score: Score) -> str:
    text = score.definition.text.rstrip(".")
    # As a clause: a sentence's capital goes, an acronym's stays.
    meaning = re.sub(r"(^|\. )([A-Z](?=[a-z ]))?", lambda m: "; " + (m[2] or "").lower(), text)[2:]
    meaning = meaning.removeprefix(f"{_name(key)}, ")
    repeated = key.startswith("post/cal/")  # defined where the plain one was given
    subject = f"The {_name(key)}" + f" ({meaning})" * (not repeated)
    if score.value is None:
        return f"{subject} is {score.reason}."
    if score.ci is None:
        return f"{subject} was {number(score.value)}."
    low, high = map(number, score.ci)
    return f"{subject} was {number(score.value)} (95% interval {low} to {high})."


def _intervals(result: Result, keys: Sequence[str]) -> list[str]:
    by_method: dict[str, list[str]] = {}
    lacking: dict[str, list[str]] = {}
    for key in keys:
        score = result.metrics[key]
        if score.ci is not None:
            by_method.setdefault(score.ci_method or "unrecorded", []).append(_name(key))
        elif score.value is not None:
            lacking.setdefault(score.ci_reason or "none was made", []).append(_name(key))
    sentences = [
        f"No interval is given for {_and(names)}: {why}." for why, names in lacking.items()
    ]
    if by_method:
        ways = "; ".join(f"{method}, for {_and(names)}" for method, names in by_method.items())
        seed = f"; seed {result.provenance['seed']}" if "bootstrap" in ways else ""
        covers = "cover the sampling of the test set, not the variation between training seeds"
        sentences.insert(0, f"The intervals ({ways}{seed}) {covers}.")
    return sentences


def _caveats(result: Result) -> list[str]:
    codes = list(dict.fromkeys(check.code for check in result.checks))
    return [f"Automatic checks warned of: {', '.join(codes)}."] if codes else []


def _and(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
