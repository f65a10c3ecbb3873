"""CoNLL files, and tables with a list of tags for each sentence, for `honesteval score`."""

import json
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from honesteval._utils.text import counted
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed
from honesteval.metrics import entities
from honesteval.sources.files import roles, unpacking
from honesteval.sources.files.conll import Conll, are_alike, entity_types, read_conll
from honesteval.sources.files.prediction_file import PredictionFile, Source
from honesteval.sources.files.tables import Table

_OF_TABLES = ("id", "sheet", "decimal", "same_order", "group", "metadata", "fold", "sample_weight")


class _Tags(NamedTuple):
    """A column of a CoNLL file."""

    file: Conll
    column: int

    @property
    def cells(self) -> list[str]:
        return self.file.tags(self.column)

    @property
    def name(self) -> str:
        return f"column{self.column + 1}"

    @property
    def words(self) -> list[str] | None:
        at = self.file.word_column
        return self.file.columns[at] if at != self.column else None

    def __str__(self) -> str:
        commonest = (repr(tag) for tag, _ in Counter(self.cells).most_common())
        return f"{self.name} of {self.file.path} ({listed(commonest, 4)})"


def read(file: PredictionFile) -> None:
    if file.flags.classes is not None:
        file.options["class_names"] = list(file.flags.classes)
    if unpacking.suffix(file.path) in (".jsonl", ".json", ".parquet"):
        _read_table(file)
    else:
        _read_conll(file)


def _read_conll(file: PredictionFile) -> None:
    flags = file.flags
    if given := [f"--{flag.replace('_', '-')}" for flag in _OF_TABLES if getattr(flags, flag)]:
        raise InputError(f"{listed(given)} does not go with CoNLL files.\nLeave it out.")
    system = read_conll(file.path)
    gold = system if flags.labels is None else read_conll(flags.labels)
    true, found = _chosen_columns(file, gold, system)
    if gold is not system:
        _refuse_other_sentences(true, found)
        _doubt_other_words(true, found)
    if flags.target is None:
        _refuse_other_kinds(true, found)
    if gold is not system:
        _doubt_columns_before(file, true, found)
    _refuse_unknown_tags(file, true, found)

    targets = {"labels": gold.by_sentence(true.cells)}
    if words := true.words or (found.words if gold is not system else None):
        targets["words"] = gold.by_sentence(words)
    file.arguments["ids"] = np.arange(len(gold.lengths))
    file.arguments["targets"] = targets
    file.arguments["predictions"] = system.by_sentence(found.cells)
    file.origins["row"] = system.lines[system.starts]
    file.roles |= {"target": [true.name], "pred": [found.name]}
    file.provenance["file"] = system.form
    if gold is not system:
        file.provenance["labels_file"] = gold.form
    file.notes += [
        f"{counted(len(gold.lengths), 'sentence')}, {counted(len(gold.lines), 'word')}",
        f"labels: {true.name} of {gold.path}",
        f"predictions: {found.name}",
    ]
    if (documents := (system if gold.documents is None else gold).as_groups()) is not None:
        file.arguments["groups"] = documents
        file.notes.append(f"groups: {documents.max():,} documents")
    for own in [system] if gold is system else [system, gold]:
        if own.n_comments:
            file.notes.append(f"comment lines in {own.path}: {own.n_comments:,}")


def _chosen_columns(file: PredictionFile, gold: Conll, system: Conll) -> tuple[_Tags, _Tags]:
    target, pred = file.flags.target, file.flags.pred
    last_but = 2 if gold is system else 1
    true = len(gold.columns) - last_but if target is None else gold.column(target, "--target")
    found = len(system.columns) - 1 if pred is None else system.column(pred, "--pred")
    if gold is system and true in (-1, found):
        raise InputError(
            f"column{found + 1} of {gold.path} would be both the labels and the predictions.\n"
            "Give --labels FILE, or name two columns with --target and --pred."
        )
    return _Tags(gold, true), _Tags(system, found)


def _refuse_other_sentences(true: _Tags, found: _Tags) -> None:
    gold, system = true.file, found.file
    shared = min(len(gold.lengths), len(system.lengths))
    differ = np.flatnonzero(gold.lengths[:shared] != system.lengths[:shared])
    remedy = "Give both files the same words and blank lines, in the same order."
    if len(differ):
        at, start = differ[0], gold.starts[differ[0]]
        cause = (
            f"the sentence at {system.where(start)} has {counted(system.lengths[at], 'word')}, "
            f"and that at {gold.where(start)} has {gold.lengths[at]:,}"
        )
        if true.words and found.words:
            for word in range(start, start + min(gold.lengths[at], system.lengths[at])):
                if true.words[word] != found.words[word]:
                    cause += f"; {_both_words(true, found, word)}"
                    break
        raise InputError(f"{cause}.\n{remedy}")
    if len(gold.lengths) != len(system.lengths):
        longer = max(gold, system, key=lambda own: len(own.lengths))
        raise InputError(
            f"{system.path} has {counted(len(system.lengths), 'sentence')}, and {gold.path} has "
            f"{len(gold.lengths):,}: those from {longer.where(longer.starts[shared])} on have no "
            f"partner.\n{remedy}"
        )


def _both_words(true: _Tags, found: _Tags, word: int) -> str:
    return " where ".join(
        f"{own.file.where(word)} has {own.file.columns[own.file.word_column][word]!r:.60}"
        for own in (found, true)
    )


def _doubt_other_words(true: _Tags, found: _Tags) -> None:
    if not (true.words and found.words) or true.words == found.words:
        return
    pairs = enumerate(zip(true.words, found.words, strict=True))
    differ = [at for at, (own, other) in pairs if own != other]
    doubt(
        "ambiguous-rows",
        f"the files differ in {len(differ):,} of {len(true.words):,} words; first, "
        f"{_both_words(true, found, differ[0])}. Tags were paired by their places, which is right "
        "if the words are only spelt differently.",
    )


def _refuse_other_kinds(true: _Tags, found: _Tags) -> None:
    """As in a file of labels alone, whose last column but one has words, or chunks."""
    is_one_file = true.file is found.file
    if not is_one_file and entity_types(true.cells) and entity_types(found.cells):
        return  # the task has a check for types with other names
    if not are_alike(true.cells, found.cells):
        remedy = "Name the columns of both with --target and --pred, even if they are these."
        if is_one_file:
            remedy = f"If the labels are in another file, give it as --labels. {remedy}"
        raise InputError(
            f"{true} would be the labels, and {found} the predictions, but they do not hold the "
            f"same kind of tags.\n{remedy}"
        )


def _doubt_columns_before(file: PredictionFile, true: _Tags, found: _Tags) -> None:
    """Either file may hold labels and predictions, so that one of them is held to itself."""
    is_perfect = true.cells == found.cells
    doubted = [(true, "--target", file.flags.target)]
    doubted += [(found, "--pred", file.flags.pred)] if is_perfect else []
    for own, flag, choice in doubted:
        if choice is None:
            own.file.doubt_column_before(own.column, flag)


def _refuse_unknown_tags(file: PredictionFile, true: _Tags, found: _Tags) -> None:
    """The task would too, but it knows no lines."""
    names, scheme = file.options.get("class_names"), file.options.get("scheme", "IOB2")
    is_strict = file.options.get("decoding") == "strict" and scheme in list(entities.PREFIXES)
    has_entities = entities.mark_entities(names or list({*true.cells, *found.cells}))
    for own in (true, found):
        for tag in dict.fromkeys(own.cells):
            cause = (
                entities.why_unknown(tag, scheme if is_strict else None) if has_entities else None
            )
            if names and tag not in names:
                cause = f"the tag {tag!r:.60}.\nGive one of the classes: {listed(names, 20)}."
            if cause:
                raise InputError(f"{own.file.where(own.cells.index(tag))} has {cause}")


def _read_table(file: PredictionFile) -> None:
    if file.flags.target is None and len(own := file.truth.find("ner tags", "tags")) == 1:
        file.flags.target = own[0]
    file.once(roles.find_target)
    predicted = roles.find_predicted(file, lone=True)
    if len(predicted) != 1 or len(file.roles["target"]) != 1:
        raise file.unclear(
            "there is not one column of predicted tags for one of labels",
            "Name them with --pred and --target",
        )
    file.use("pred", predicted)
    labels = _lists(file.truth, file.roles["target"][0])
    order = np.arange(len(labels))[file.order]
    file.arguments["targets"] = [labels[at] for at in order]
    file.arguments["predictions"] = _lists(file.source, predicted[0])
    roles.refuse_other_length(file)
    if names := file.truth.find("tokens", "words")[:1]:
        words = _lists(file.truth, names[0])
        # Labels of pieces, as a Trainer saves them, may lie beside whole words.
        if list(map(len, words)) == list(map(len, labels)):
            file.use("words", names, file.truth)
            targets = {"labels": file.arguments["targets"], "words": [words[at] for at in order]}
            file.arguments["targets"] = targets


def _lists(source: Source, name: str) -> list[list[Any]]:
    remedy = 'Save a row for each sentence, with lists such as ["B-PER", "O"]; or a CoNLL file.'
    if not isinstance(source, Table):
        raise InputError(f"{source.path} holds arrays, and no lists of tags.\n{remedy}")
    lists = []
    for row, cell in enumerate(source.listed_text(name)):
        try:
            lists.append(json.loads(cell))
        except json.JSONDecodeError:
            lists.append(None)
        if not isinstance(lists[-1], list):
            raise InputError(f"{source.where(row)} has no list in column {name!r}.\n{remedy}")
    return lists
