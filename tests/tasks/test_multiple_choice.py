import numpy as np
import pandas as pd
import pytest
import torch
from contract.cases_multiple_choice import draw, of_questions
from helpers import codes, loader_of, values
from hypothesis import given, settings
from hypothesis import strategies as st

import honesteval as he
from honesteval.training import EvaluatorHook, Hooks

TASK = he.MultipleChoice()
RIGHT, WRONG, ALSO_WRONG = (np.eye(3) - 2).tolist()  # where the label is 0


def scored(targets, scores, **options):
    return he.score(TASK, targets=targets, predictions=scores, **{"intervals": False, **options})


def question(label=0, choices=("tea", "coffee")):
    return {"choices": choices, "label": label}


@settings(max_examples=10)
@given(st.integers(0, 10_000))
def test_ragged_and_padded_scores_and_rows_and_columns_give_the_same(seed):
    scores, questions = draw(seed, 15)
    padded = np.stack([np.pad(own, (0, 5 - len(own)), constant_values=-np.inf) for own in scores])
    columns = {key: [own[key] for own in questions] for key in ("choices", "label")}
    wanted = of_questions(scores, questions)
    for targets, given_as in ((questions, scores), (columns, torch.tensor(padded))):
        assert values(scored(targets, given_as, checks=False)) == pytest.approx(wanted)
    as_logits = he.score(TASK, targets=columns["label"], logits=padded, checks=False)
    assert values(as_logits) == pytest.approx({"mc/Acc": wanted["mc/Acc"]})


def test_a_choice_is_as_long_as_its_characters_and_not_its_bytes():
    result = scored([question(1, ["港口", "tea"])], [[-4.0, -5.0]])
    assert values(result) == {"mc/Acc": 0, "mc/AccNorm": 1}


def test_a_hook_selects_by_accuracy():
    loader = loader_of(torch.tensor([RIGHT, WRONG, RIGHT, RIGHT]), torch.zeros(4, dtype=int))
    hook = EvaluatorHook(he.Evaluator(TASK), loader)
    Hooks([hook]).after_epoch(torch.nn.Identity())
    assert (hook.select, hook.history[-1]["mc/Acc"]) == ("mc/Acc", 0.75)


@pytest.mark.parametrize(
    ("target", "scores", "message"),
    [
        (question(2), [-1, -2], "the label 2, and 2 choices"),
        (question(2), [-1, -2, -np.inf], "the label 2, and 2 choices"),
        (question(-1), [-1, -2], "the label -1"),
        (question(0.5), [-1, -2], "the label 0.5"),
        (question("A"), [-1, -2], "the label 'A'"),
        (question(choices="ab"), [-1, -2], "the choices 'ab'"),
        (question(choices=["tea", ""]), [-1, -2], r"the choices \['tea', ''\]"),
        (question(choices=["a", "b", "c"]), [-1, -2], "3 choices and 2 log-likelihoods"),
        (question(), [-1, -2, 0], "2 choices and 3 log-likelihoods"),
        (question(), [-1, np.nan], "nan as its highest"),
        (question(), [-np.inf, -np.inf], "-inf as its highest"),
        (question(choices=["tea"]), [-1], r"the prediction .*\nGive a log-likelihood for each"),
    ],
)
def test_a_bad_question_is_refused_by_its_name(target, scores, message):
    with pytest.raises(he.InputError, match=f"sample 'b' has {message}"):
        scored([question(), target], [[-1.0, -2.0], scores], ids=["a", "b"])


def test_the_normalised_accuracy_cannot_be_had_without_the_choices():
    with pytest.raises(he.InputError, match="mc/AccNorm needs the text of the choices"):
        scored([0], [RIGHT], metrics=["mc/AccNorm"])


def test_the_first_choice_wins_a_tie_and_many_ties_are_doubted():
    tie = [-1.0, -1.0, -2.0]
    assert codes(scored([0] * 40, [RIGHT] * 38 + [tie] * 2)) == []
    with pytest.warns(he.EvaluationWarning, match="tied-choices.*3 of 40 .*samples 37, 38, 39"):
        result = scored([0] * 39 + [1], [RIGHT] * 37 + [tie] * 3)
    assert result.metrics["mc/Acc"].value == 39 / 40


def test_scores_above_zero_are_doubted_where_they_are_divided_by_a_length():
    with pytest.warns(he.EvaluationWarning, match="ambiguous-output.*If they are losses"):
        scored([question()], [[1.0, 2.0]])
    assert codes(scored([question()], [[0.0, -2.0]])) == []


def test_mistakes_are_listed_by_how_far_the_right_choice_lies_behind(tmp_path):
    result = scored([question(1)] * 3, [[-3.0, -4.0], [-2.0, -1.0], [-1.0, -6.0]], out=tmp_path)
    mistakes = pd.read_csv(tmp_path / "mistakes.csv")
    assert (list(mistakes.id), list(mistakes.loss)) == ([2, 0], [5, 1])
    assert values(he.rescore(tmp_path)) == values(result)


def test_groups_are_resampled_whole_and_weights_count():
    scores, groups = [RIGHT] * 300 + [WRONG] * 100, np.arange(400) // 10
    alone, grouped = (
        np.ptp(scored([0] * 400, scores, intervals=True, **options).metrics["mc/Acc"].ci)
        for options in ({}, {"groups": groups})
    )
    assert grouped > 2.5 * alone
    weighted = scored([0, 0], [RIGHT, WRONG], sample_weight=[1, 4])
    assert weighted.metrics["mc/Acc"].value == pytest.approx(0.2)


def test_compare_counts_the_flips_that_the_accuracy_hides(cli):
    changes = [(RIGHT, WRONG)] * 3 + [(WRONG, RIGHT)] * 2 + [(WRONG, ALSO_WRONG)] * 4
    before, after = zip(*changes, *[(RIGHT, RIGHT), (WRONG, WRONG)] * 10, strict=True)
    ids = np.arange(29) + 1
    old = scored([0] * 29, list(before), ids=ids, out="old")
    new = scored([0] * 29, list(after[::-1]), ids=ids[::-1], out="new")
    (pair,) = he.compare(old, new).pairs
    assert pair.flips == {"changed": 9, "right_to_wrong": 3, "wrong_to_right": 2}
    line = "9 of 29 answers flipped: 3 from right to wrong, and 2 from wrong to right."
    assert line in " ".join(cli("compare", "old", "new").out.split())
    assert line in " ".join(str(he.compare(old, old, new, names=["a", "b", "c"])).split())


@pytest.mark.parametrize("batch_size", [2, 3])
def test_choices_that_the_default_collation_regrouped_are_refused(batch_size):
    items = [(torch.tensor([-4.0, -3.0]), {"choices": ["four", "5"], "label": 0})] * 6
    loader = torch.utils.data.DataLoader(items, batch_size)
    with pytest.raises(he.InputError, match="collate_fn"):
        he.Evaluator(he.MultipleChoice()).run(torch.nn.Identity(), loader)
