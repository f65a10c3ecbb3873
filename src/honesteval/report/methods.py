"""A methods paragraph for a paper. It claims only what the run recorded."""

import re
from collections.abc import Sequence
from functools import partial

from honesteval._utils.nested import recorded
from honesteval._utils.text import number
from honesteval.core.folds import folds_of
from honesteval.core.result import Result
from honesteval.core.score import WEIGHTED, Score, Scores
from honesteval.core.summary import by_reason
from honesteval.core.task import Task


def methods(result: Result, task: Task) -> str:
    """It gives the leading metrics."""
    scores = {_name(key, task): result.metrics[key] for key in result.lead}
    sentences = [_setting(result), *_particulars(result, task), *task.method_sentences(result)]
    defined: list[str] = []
    for name, score in scores.items():
        # One that only adds a note to an earlier definition needs none of its own.
        is_new = not score.definition.text.removesuffix(WEIGHTED).startswith(tuple(defined))
        sentences.append(_value(name, score, is_new))
        defined.append(score.definition.text.removesuffix(WEIGHTED).strip())
    return " ".join([*sentences, *_intervals(result, scores), *_caveats(result)])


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
    sample = said(("{:,} samples", "data.n_samples"), ("{:,} groups", "data.n_groups"))
    if classes := known("data.classes"):
        sample.append(f"{len(classes):,} classes")
    sample += said(("revision {}", "data.revision"), ("fingerprint {:.12}", "data.fingerprint"))
    tools = said(("honesteval {}", "versions.honesteval"))
    where = said(("in {}", "hardware.precision"))
    if device := known("hardware.device"):
        tools += said(("PyTorch {}", "versions.torch"))
        where.append(f"on {known('hardware.accelerator') or device.split(':')[0].upper()}")
    how = " ".join([_and(tools), *where])
    return f"We evaluated {model}{aside(weights)} on {data}{aside(sample)} with {how}."


def _particulars(result: Result, task: Task) -> list[str]:
    """What a reader would need to know, and would not assume."""
    known, sentences = partial(recorded, result.provenance), []
    if members := known("checkpoint.members"):
        sentences.append(f"The model is an ensemble of {len(members)} checkpoints.")
    elif passes := known("config.model.mc_dropout"):
        sentences.append(f"The model is an ensemble of {passes} passes with dropout.")
    elif task.ensemble_option and getattr(task, task.ensemble_option):
        sentences.append("The model is an ensemble.")
    if metric := known("checkpoint.selection.metric"):
        split = known("checkpoint.selection.split")
        where = "" if split in (None, "unspecified") else f" on the {split} split"
        sentences.append(f"The checkpoint was selected by {_name(metric, task)}{where}.")
    if folds := folds_of(result.slices, result.provenance):
        sentences.append(
            f"The predictions of {len(folds.scores)} cross-validation folds were pooled."
        )
    if selection := known("data.selection"):
        sentences.append(_selection(selection))
    if size := known("data.sample_weight.effective_size"):
        sentences.append(f"The samples were weighted, which leaves an effective size of {size:,}.")
    return sentences


def _selection(record: object) -> str:
    rule = dict(record) if isinstance(record, dict) else {"by": record}
    whole = f" out of {rule.pop('of')}" if "of" in rule else ""
    how = ", ".join(f"{key} {value}" for key, value in rule.items() if value is not None)
    return f"The samples are a selection{whole} ({how})."


def _name(key: str, task: Task) -> str:
    """In the task's words; else by its key, without the family if that is the task's main one."""
    main_family = next(iter(task.families), "")
    return task.metric_words.get(key, key.removeprefix(main_family))


def _value(name: str, score: Score, with_definition: bool) -> str:
    text = score.definition.text.removesuffix(WEIGHTED).rstrip(". ")
    # As a clause: a sentence's capital goes, an acronym's stays.
    meaning = re.sub(r"(^|\. )([A-Z](?=[a-z ]))?", lambda m: "; " + (m[2] or "").lower(), text)[2:]
    meaning = meaning.removeprefix(f"{name}, ")
    subject = f"The {name} ({meaning})" if with_definition else f"The {name}"
    if score.value is None:
        return f"{subject} is {score.reason}."
    if score.ci is None:
        return f"{subject} was {number(score.value)}."
    low, high = map(number, score.ci)
    return f"{subject} was {number(score.value)} (95% interval {low} to {high})."


def _intervals(result: Result, scores: Scores) -> list[str]:
    by_method: dict[str, list[str]] = {}
    lacking: dict[str, list[str]] = {}
    for name, score in scores.items():
        if score.ci is not None:
            by_method.setdefault(score.ci_method or "unrecorded", []).append(name)
        elif score.value is not None:
            lacking.setdefault(score.ci_reason or "none was made", []).append(name)
    sentences = [
        f"No interval is given for {_and(names)}: {why}." for why, names in lacking.items()
    ]
    if by_method:
        ways = "; ".join(f"for {_and(names)}, {method}" for method, names in by_method.items())
        seed = f"; seed {result.provenance['seed']}" if "bootstrap" in ways else ""
        covers = "cover the sampling of the test set, not the variation between training seeds"
        sentences[:0] = [f"The intervals {covers}.", f"Their methods: {ways}{seed}."]
    cautions = {name: score.caution for name, score in scores.items()}
    return sentences + by_reason("Coverage may be below 95% for", cautions)


def _caveats(result: Result) -> list[str]:
    codes = list(dict.fromkeys(check.code for check in result.checks))
    return [f"Automatic checks warned of: {', '.join(codes)}."] if codes else []


def _and(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
