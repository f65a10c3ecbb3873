"""`model=hf_text` under the language model and the multiple choice tasks."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import codes, values
from sources.tiny_transformers import TEXTS, WORDS, bert, save, tokeniser, tokenizers, transformers

import honesteval as he

START, WINDOW = WORDS.index("</s>"), 5
LM, CHOICE = "evaluator=language_model", "evaluator=multiple_choice"


@pytest.fixture
def run(cli):
    """Gives the result, or the message of a refusal."""
    numbers = itertools.count()

    def run(task, rows, *words, repo="m"):
        folder, path = f"run{next(numbers)}", rows if isinstance(rows, Path) else "rows.jsonl"
        if path is not rows:
            Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
        sources = ("model=hf_text", f"model.repo={repo}", "data=text_table", f"data.path={path}")
        quick = ("tracking=none", "snapshot=false", f"hydra.run.dir={folder}")
        outcome = cli("run", task, *sources, *quick, *words)
        assert outcome.status in (0, 2), outcome.err
        return outcome.err if outcome.status else he.load(folder)

    return run


def gpt2(words=None, folder="m", size=None):
    torch.manual_seed(0)
    shape = {"n_layer": 1, "n_embd": 8, "n_head": 2, "n_positions": 16, "initializer_range": 0.5}
    config = transformers.GPT2Config(
        vocab_size=size or len(WORDS), bos_token_id=2, eos_token_id=2, **shape
    )
    return save(transformers.GPT2LMHeadModel(config), words or tokeniser(), folder)


def ids_of(text):
    return [WORDS.index(word) for word in text.split()]


@torch.no_grad()
def log_probability(net, before, token):
    return float(net(torch.tensor([before])).logits[0, -1].double().log_softmax(0)[token])


def loss_of(net, text):
    """A token at a time, each with the context that its window gives it."""
    tokens = [START, *ids_of(text)]
    last = len(tokens) - 1
    loss = 0
    for place in range(1, len(tokens)):
        window_end = min(-(-place // WINDOW) * WINDOW, last)
        loss -= log_probability(net, tokens[max(0, window_end - WINDOW) : place], tokens[place])
    return loss


@pytest.mark.parametrize(("batch_size", "side"), [(1, "right"), (5, "left")])
def test_each_token_is_predicted_once_in_its_window(run, batch_size, side):
    net = gpt2(tokeniser(padding_side=side))
    rows = [{"text": text} for text in TEXTS]
    result = run(LM, rows, f"model.max_length={WINDOW}", f"data.batch_size={batch_size}")
    saved = result.predictions()
    assert saved["nll"] == pytest.approx([loss_of(net, text) for text in TEXTS], rel=1e-5)
    assert saved["tokens"].tolist() == saved["words"].tolist() == [len(t.split()) for t in TEXTS]
    assert codes(result) == []


def test_only_what_is_defined_alike_is_compared(run):
    letters = [*WORDS[:4], *"w0123456789"]
    core = tokenizers.Tokenizer(tokenizers.models.BPE({c: i for i, c in enumerate(letters)}, []))
    core.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    by_letter = transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="</s>")
    gpt2()
    gpt2(by_letter, "letters", len(letters))
    rows = [{"text": " ".join(TEXTS * 10)}]
    of_words, of_letters = run(LM, rows), run(LM, rows, repo="letters")
    with pytest.warns(he.EvaluationWarning, match="only lm/BitsPerByte and lm/WordPerplexity"):
        pair = he.compare(of_words, of_letters).pairs[0]
    assert pair.metrics["lm/BitsPerByte"].ci is not None
    assert "vocabulary" in pair.left_out["lm/Perplexity"]
    other_window = he.compare(of_words, run(LM, rows, "model.max_length=4")).pairs[0]
    assert "windows of 4 tokens" in other_window.left_out["lm/BitsPerByte"]


@pytest.mark.parametrize("template", ["$A", "</s> $A"])
def test_a_choice_is_scored_after_its_context(run, template):
    net, choices = gpt2(tokeniser(template)), ["w1", "w2 w3", "w4 w5 w6"]
    contexts = ["w7 w8", "w7 w8  ", "", TEXTS[8]]
    rows = [{"context": context, "choices": choices, "label": 1} for context in contexts]
    result = run(CHOICE, rows, f"model.max_length={WINDOW}", "data.batch_size=3")
    for context, found in zip(contexts, result.predictions()["log_likelihoods"], strict=True):
        start = [START] if template != "$A" or not context else []
        for choice, own in zip(choices, found, strict=True):
            tokens = (start + ids_of(context) + ids_of(choice))[-WINDOW - 1 :]
            places = range(len(tokens) - len(choice.split()), len(tokens))
            wanted = sum(log_probability(net, tokens[:at], tokens[at]) for at in places)
            assert own == pytest.approx(wanted, rel=1e-5)
    assert "truncated-inputs" in codes(result)


def test_a_choice_that_cannot_be_scored_is_refused(run):
    gpt2()
    rows = [{"context": "w1", "choices": ["w2", "w3 w4 w5"], "label": 0}]
    assert "'w3 w4 w5' of the context 'w1' is 3 tokens" in run(CHOICE, rows, "model.max_length=2")
    assert "adds no token" in run(CHOICE, rows, "evaluator.delimiter=''")


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("BertForMaskedLM", "m is a masked model"),
        ("BertModel", "m is a masked model"),
        ("BertForTokenClassification", "Use evaluator=token_classification"),
    ],
)
def test_a_model_that_is_not_causal_is_refused(run, kind, message):
    save(bert(kind))
    assert message in run(LM, [{"text": "w1 w2"}])


def test_the_options_of_labels_cannot_apply(run):
    gpt2()
    assert "makes the labels itself" in run(LM, [{"text": "w1"}], "evaluator.shift_labels=false")


def test_distilgpt2_gives_the_values_of_lm_evaluation_harness(run, hub, real_data):
    repo = hub("distilbert/distilgpt2")
    questions, _, articles = json.loads((real_data / "reference_tasks.json").read_text())["lm"]
    length = f"model.max_length={articles['max_length']}"
    found = values(run(LM, real_data / articles["file"], length, repo=repo))
    assert found["lm/BitsPerByte"] == pytest.approx(articles["bits_per_byte"], rel=1e-4)
    assert found["lm/WordPerplexity"] == pytest.approx(articles["word_perplexity"], rel=1e-4)
    assert found["lm/Perplexity"] == pytest.approx(articles["token_perplexity_derived"], rel=1e-4)
    rows = list(map(json.loads, (real_data / questions["file"]).read_text().splitlines()))[:4]
    saved = run(CHOICE, rows, "evaluator.checks=false", repo=repo).predictions()
    wanted = [questions["loglikelihoods"][str(row["id"])] for row in rows]
    assert np.concatenate(saved["log_likelihoods"]) == pytest.approx(np.concatenate(wanted), 1e-4)
