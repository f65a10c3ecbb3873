import pytest
import torch
from safetensors.torch import load_file

import honesteval as he
from honesteval.examples import shipping_cloze, shipping_logs, shipping_notes


@pytest.fixture
def example(cli):
    def run(task, *overrides):
        quiet = ["tracking=none", "snapshot=false", "hydra.run.dir=run"]
        outcome = cli("run", f"evaluator={task}", *quiet, *overrides)
        assert outcome.status == 0 and "warning" not in outcome.err, outcome.err
        return he.load("run")

    return run


@pytest.mark.parametrize(
    ("task", "key", "value"),
    [
        ("token_classification", "ent/F1", 0.90),
        ("language_model", "lm/BitsPerByte", 0.35),
        ("multiple_choice", "mc/Acc", 0.79),
    ],
)
def test_each_has_intervals_without_a_caution_and_says_that_it_is_made_up(
    example, task, key, value
):
    result = example(task)
    assert result.metrics[key].value == pytest.approx(value, abs=0.01)
    scores = [score for key, score in result.metrics.items() if not key.startswith("cplx/")]
    assert all(score.ci and not score.caution for score in scores)
    assert not result.checks and "synthetic" in result.provenance["data"]


def test_a_choice_is_scored_after_the_delimiter_and_with_it(example):
    result = example("multiple_choice", "evaluator.delimiter=_")
    saved, net = result.predictions(), shipping_logs.ByteModel()
    net.load_state_dict(load_file(shipping_logs.CHECKPOINT))

    @torch.no_grad()
    def log_likelihood(text):
        tokens = shipping_logs.tokens_of(text)
        log_probs = net(tokens[:-1]).log_softmax(dim=1)
        return log_probs.gather(1, tokens[1:, None]).sum().item()

    questions = shipping_cloze.data("test").dataset[:3]
    for ((context, choices), _), found in zip(questions, saved["log_likelihoods"], strict=False):
        wanted = [log_likelihood(f"{context}_{own}") - log_likelihood(context) for own in choices]
        assert list(found) == pytest.approx(wanted, abs=1e-3)


def test_no_sentence_stands_twice_in_the_splits():
    splits = map(shipping_notes.sentences, ("train", "val", "test"))
    sentences = [tuple(words) for own in splits for words, _ in own]
    assert len(set(sentences)) == len(sentences) > 0
