import json

import numpy as np
import pandas as pd
import pytest
import torch
from contract.cases_token_classification import PREFIXES, as_tags, draw, of_entities, tags_of
from helpers import codes, loader_of, values
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

import honesteval as he
from honesteval.training import EvaluatorHook, Hooks

NAMES = tags_of("IOB2")
TASK, UNNAMED = he.TokenClassification(NAMES), he.TokenClassification()
LOGITS, LABELS = draw(0, len(NAMES), 120)
TRUE, FOUND = as_tags(LOGITS, LABELS, NAMES)
seeds = st.integers(0, 10_000)


def scored(true=TRUE, found=FOUND, task=UNNAMED, **options):
    """A sentence may be one text of its tags."""
    true, found = ([s.split() if isinstance(s, str) else s for s in own] for own in (true, found))
    return he.score(task, targets=true, predictions=found, **{"intervals": False, **options})


@given(seeds, st.sampled_from(list(PREFIXES)), st.booleans())
def test_any_sequence_of_tags_is_read_as_seqeval_reads_it(seed, scheme, is_strict):
    names = tags_of(scheme)
    true, found = as_tags(*draw(seed, len(names)), names)
    task = he.TokenClassification(decoding="strict", scheme=scheme) if is_strict else UNNAMED
    wanted = of_entities(true, found, scheme if is_strict else None)
    assert values(scored(true, found, task, checks=False)) == pytest.approx(wanted)


@settings(max_examples=10)
@given(seeds)
def test_logits_indices_and_tags_give_the_same(seed):
    logits, labels = draw(seed, len(NAMES), 12)
    wanted = values(scored(*as_tags(logits, labels, NAMES)))
    is_kept = labels != -100
    ragged = [
        [row[kept] for row, kept in zip(own, is_kept, strict=True)] for own in (labels, logits)
    ]
    for given_as in (
        {"targets": labels, "logits": logits},
        {"targets": torch.tensor(labels), "predictions": torch.tensor(logits).argmax(2)},
        {"targets": ragged[0], "logits": ragged[1]},
        {"targets": as_tags(logits, labels, NAMES)[0], "logits": ragged[1]},
    ):
        assert values(he.score(TASK, **given_as, intervals=False)) == wanted


@pytest.mark.parametrize(
    ("true", "found", "hits", "predicted"),
    [
        (["B-X I-X O"], ["I-X I-X O"], 1, 1),
        (["B-X I-X"], ["B-X B-X"], 0, 2),
        (["B-X I-X"], ["B-X I-Y"], 0, 2),
        (["U-X U-X"], ["S-X B-X"], 2, 2),
        (["B-X E-X B-X"], ["B-X L-X I-X"], 2, 2),
        (["O B-X", "B-X O"], ["O B-X", "I-X O"], 2, 2),  # none runs on into the next sentence
        (["B I O B"], ["B I O O"], 1, 1),
        (["B-work-of-art"], ["B-work-of-war"], 0, 1),
    ],
)
def test_where_an_entity_begins_and_ends(true, found, hits, predicted, tmp_path):
    scored(true, found, checks=False, out=tmp_path)
    totals = pd.read_csv(tmp_path / "per_type.csv").sum()
    assert (totals.correct, totals.predicted) == (hits, predicted)


class ByPosition(torch.nn.Module):
    """Like most transformers, it answers otherwise where padding has moved the positions."""

    def __init__(self):
        super().__init__()
        generator = torch.Generator().manual_seed(0)
        self.register_buffer("places", torch.randn(9, len(NAMES), generator=generator))

    def forward(self, input_ids, attention_mask):
        return {"logits": torch.eye(len(NAMES))[input_ids] + self.places[: input_ids.shape[1]]}


SENTENCES = [torch.tensor(row[row != -100]) for row in LABELS if (row != -100).any()]


def padded(side="right", label=-100):
    def pad(rows, value):
        if side == "right":
            return pad_sequence(rows, True, value)
        return pad_sequence([row.flip(0) for row in rows], True, value).flip(1)

    return lambda rows: {
        "input_ids": pad(rows, 0),
        "attention_mask": pad(list(map(torch.ones_like, rows)), 0),
        "labels": pad(rows, label),
    }


def evaluated(size, collate):
    evaluator = he.Evaluator(TASK, intervals=False, checks=["scored-padding"])
    return evaluator.run(ByPosition(), DataLoader(SENTENCES, size, collate_fn=collate))


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("size", [5, 200])
def test_batch_size_and_padding_side_change_nothing(size, side):
    alone = [ByPosition()(own[None], None)["logits"][0] for own in SENTENCES]
    wanted = he.score(TASK, targets=SENTENCES, logits=alone, intervals=False)
    result = evaluated(size, padded(side))
    assert values(wanted).items() <= values(result).items()
    assert not result.checks


def test_padding_that_is_labelled_as_words_is_doubted():
    with pytest.warns(he.EvaluationWarning, match=r"scored-padding.*ignore_index \(-100\)"):
        evaluated(5, padded(label=0))


def test_a_hook_selects_by_entity_f1():
    loader = loader_of(torch.tensor(LOGITS), torch.tensor(LABELS))
    hook = EvaluatorHook(he.Evaluator(TASK), loader)
    Hooks([hook]).after_epoch(torch.nn.Identity())
    assert (hook.select, hook.history[-1]["ent/F1"]) == ("ent/F1", values(scored())["ent/F1"])


def test_another_ignore_index_and_what_it_hides():
    logits = np.where((LABELS == -100)[..., None], np.nan, LOGITS)
    labels = np.where(LABELS == -100, 255, LABELS).astype(np.uint8)
    task = he.TokenClassification(NAMES, ignore_index=255)
    assert values(he.score(task, targets=labels, logits=logits)) == values(scored())


def test_a_sentence_without_a_scored_word_is_no_sample():
    result = scored(["B-X O", "", "O"], ["B-X O", "", "B-X"])
    assert (result.metrics["ent/F1"].n, result.metrics["ent/Precision"].value) == (2, 0.5)
    assert list(result.samples().id) == [0, 2]


def test_without_entities_their_metrics_are_undefined_and_not_zero():
    metrics = scored(["O O"], ["O B-X"]).metrics
    assert (metrics["ent/F1"].value, metrics["ent/Recall"].value) == (0, None)
    assert "no entity is labelled" in metrics["ent/Recall"].reason
    assert scored(["O O"], ["O O"]).metrics["ent/F1"].value is None


def test_parts_of_speech_give_the_token_accuracy_and_a_table_of_tags(tmp_path):
    result = scored(["NOUN VERB S", "NOUN"], ["NOUN NOUN S", "NOUN"], out=tmp_path)
    assert values(result) == {"tok/Acc": 0.75}
    table = pd.read_csv(tmp_path / "per_tag.csv").set_index("tag")
    assert table.f1.to_dict() == pytest.approx({"NOUN": 0.8, "S": 1, "VERB": 0})
    assert list(result.samples().predicted) == ["[1 NOUN]", ""]


def test_indices_without_names_say_why_they_give_no_entities():
    metrics = he.score(UNNAMED, targets=LABELS, logits=LOGITS).metrics
    assert metrics["tok/Acc"].value == scored().metrics["tok/Acc"].value
    assert metrics["ent/F1"].value is None and "give class_names" in metrics["ent/F1"].reason


STRICT = he.TokenClassification(decoding="strict")


@pytest.mark.parametrize(
    ("task", "true", "found", "message"),
    [
        (UNNAMED, ["O", "O O"], ["O", "O"], "sample 'b' has 2 labels and 1 prediction"),
        (UNNAMED, ["O", "B-X PER"], ["O", "O O"], "label at position 1 of sample 'b' is the tag"),
        (UNNAMED, ["O", ["O", None]], ["O", "O O"], "label at position 1 of sample 'b' is None"),
        (STRICT, ["O", "O B-X"], ["O", "O S-X"], "prediction at position 1 of sample 'b' .* IOB2"),
        (TASK, ["O", "O B-PERS"], ["O", "O O"], r"(?s)1 of sample 'b' .*Did you mean 'B-PER'"),
        (TASK, [[0], [-100, 5]], [[0], [0, 0]], r"(?s)position 1 of sample 'b' is 5.*0 to 4"),
        (TASK, [[0], [0, -1]], [[0], [0, 0]], r"(?s)position 1 of sample 'b' is -1.*ignore_index"),
        (TASK, [[0], [0, 1]], [[0], [0, -100]], "prediction at position 1 of sample 'b' is -100"),
        (TASK, [[0], [0, 1]], [[0.2], [0.1, 0.9]], "neither tags nor their indices"),
        (TASK, [[-100], [-100]], [[0], [0]], "no word of the test set has a label"),
        (TASK, [0, 1], [0, 1], "not one list for each of 2 sentences"),
    ],
)
def test_bad_tags_are_refused_with_their_place(task, true, found, message):
    with pytest.raises(he.InputError, match=message):
        scored(true, found, task, ids=["a", "b"])


def test_bad_logits_words_and_names_are_refused():
    labels, logits = np.zeros((2, 4), int), np.zeros((2, 4, 5))
    with pytest.raises(he.InputError, match=r"shape \(2, 5, 4\), and class_names has 5"):
        he.score(TASK, targets=labels, logits=logits.swapaxes(1, 2))
    with pytest.raises(he.InputError, match="sample 1 has 3 words and 4 tags"):
        he.score(TASK, targets={"labels": labels, "words": [[*"abcd"], [*"abc"]]}, logits=logits)
    with pytest.raises(he.InputError, match="Give its tags as `labels`"):
        he.score(TASK, targets={"tags": labels}, logits=logits)
    logits[1, 2, 3] = np.nan
    with pytest.raises(he.InputError, match="logits at position 2 of sample 1 hold NaN"):
        he.score(TASK, targets=labels, logits=logits)
    with pytest.raises(he.InputError, match="class_names has the tag 'PER'"):
        he.TokenClassification(("O", "B-PER", "PER"))
    with pytest.raises(he.InputError, match="'U-PER', which the scheme IOBES lacks"):
        he.TokenClassification(("O", "U-PER"), decoding="strict", scheme="IOBES")


@pytest.mark.parametrize(
    ("task", "true", "found", "message"),
    [
        (UNNAMED, ["B-person"], ["B-PER"], "ambiguous-classes.*PER are only predicted, and person"),
        (UNNAMED, ["B-GPE"] * 30, ["B-LOC"] * 30, "ambiguous-classes.*LOC are only predicted"),
        (UNNAMED, ["B-X I-X"] * 30, ["B-X E-X"] * 30, "tag-scheme.*30 of the 30 entities"),
        (STRICT, ["B-X", "O I-X"], ["B-X", "O O"], "tag-scheme.*1 of 2.*position 1 of sample 1"),
    ],
)
def test_labels_and_predictions_that_speak_differently_are_doubted(task, true, found, message):
    with pytest.warns(he.EvaluationWarning, match=message):
        assert len(scored(true, found, task).checks) == 1


@pytest.mark.parametrize(
    ("task", "true", "found"),
    [
        (UNNAMED, ["B-GPE"], ["B-LOC"]),
        (UNNAMED, ["B-X B-Y"] * 30, ["B-X O"] * 30),
        (UNNAMED, ["B-X I-X"] * 90, ["I-X I-X"] * 30 + ["B-X I-X"] * 60),
        (STRICT, ["B-X I-X"] * 90, ["I-X I-X"] * 30 + ["B-X I-X"] * 60),
    ],
)
def test_plain_mistakes_are_not_doubted(task, true, found):
    assert codes(scored(true, found, task)) == []


def test_the_table_of_types_is_seqevals_report(tmp_path):
    seqeval = pytest.importorskip("seqeval.metrics")
    wanted = seqeval.classification_report(TRUE, FOUND, output_dict=True)
    scored(out=tmp_path, intervals=True)
    table = pd.read_csv(tmp_path / "per_type.csv").set_index("type")
    assert list(table.index) == ["LOC", "PER"]
    for kind, row in table.iterrows():
        found = row[["precision", "recall", "f1", "support"]].tolist()
        assert found == pytest.approx(list(wanted[kind].values()))
        assert row.f1_ci_low < row.f1 < row.f1_ci_high


@pytest.mark.parametrize(
    ("words", "label", "predicted"),
    [
        (None, "[1-2 LOC]", "[0 PER] [2 LOC]"),
        ("to São Luís", "to [São Luís LOC]", "[to PER] São [Luís LOC]"),
        ("to S ##ão Luís", "to [S Luís LOC]", "[to PER] S [Luís LOC]"),  # one for each position
    ],
)
def test_a_mistake_is_shown_in_its_sentence(words, label, predicted):
    target = {"labels": [[0, 1, -100, 2]]} | ({"words": [words.split()]} if words else {})
    (row,) = he.score(TASK, targets=target, predictions=[[3, 0, 4, 1]]).samples().itertuples()
    assert (row.label, row.predicted, row.loss, row.correct) == (label, predicted, 3, False)


def test_a_saved_run_is_rescored_strictly_and_says_so(cli):
    true, found = ["B-X I-X", "B-X O"], ["I-X I-X", "B-X O"]
    lenient = scored(true, found, out="run").metrics["ent/Recall"]
    strict = json.loads(cli("rescore", "run", "decoding=strict", "--out", "new", "--json").out)
    assert (lenient.value, strict["metrics"]["ent/Recall"]["value"]) == (1, 0.5)
    assert "IOB2" in he.load("new").metrics["ent/Recall"].definition.text
    assert cli("verify", "new").status == 0
    with pytest.raises(he.InputError, match="ignore_index"):
        he.rescore("run", ignore_index=0)


def test_runs_pair_however_they_number_their_tags():
    ids = np.arange(len(LABELS)) + 1
    backwards = he.TokenClassification(NAMES[::-1])
    labels = np.where(LABELS == -100, -100, len(NAMES) - 1 - LABELS)
    first = he.score(TASK, targets=LABELS, logits=LOGITS, ids=ids)
    perfect = he.score(backwards, targets=labels, predictions=labels.clip(0), ids=ids)
    difference = he.compare(first, perfect).metrics["ent/F1"]
    assert difference.difference == pytest.approx(1 - first.metrics["ent/F1"].value)
    assert difference.verdict == "better"
    # The same numbers now name other tags.
    with pytest.raises(he.InputError, match="label"):
        he.compare(first, he.score(backwards, targets=LABELS, logits=LOGITS, ids=ids))


def test_documents_are_resampled_whole():
    def width(result):
        low, high = result.metrics["ent/F1"].ci
        return high - low

    copies = {"true": TRUE * 4, "found": FOUND * 4, "intervals": True}
    grouped = scored(**copies, groups=np.tile(np.arange(len(TRUE)), 4))
    assert width(grouped) == pytest.approx(width(scored(intervals=True)), rel=0.2)
    assert width(grouped) > 1.6 * width(scored(**copies))


def test_weights_and_slices_count_entities_by_their_sentence():
    true, found = ["B-X B-X", "B-Y", "B-Y"], ["B-X O", "B-Y", "O"]
    result = scored(true, found, sample_weight=[1, 4, 2], metadata={"site": ["a", "b", "b"]})
    assert result.metrics["ent/Recall"].value == pytest.approx(5 / 8)
    # Of the types that the slice has.
    assert result.slices["site"]["a"]["ent/MacroF1"].value == pytest.approx(2 / 3)
