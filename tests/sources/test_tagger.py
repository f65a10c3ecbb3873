"""`data=conll` and `model=hf_text` as a tagger, held to a plain loop of transformers."""

import itertools
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import codes
from sources.tiny_transformers import ENCODER, bert, save, transformers

import honesteval as he
from honesteval.sources.data.tagged import tagged_sentences
from honesteval.sources.models.networks import hf_text
from honesteval.sources.models.tagger import windows
from honesteval.sources.parts import ForTask

TAGS = ["B-PER", "O", "I-PER"]
NAMES = {"id2label": dict(enumerate(TAGS))}
TAGGING = ForTask("token_classification", "tags")
SENTENCES = [
    ["ab"[(i + j) % 2] + "ab"[j % 3 % 2] * (i * j % 3) for j in range(1 + i)] for i in range(9)
]
CONLL = "\n".join(
    "".join(f"{word} {('B-person', 'I-person', 'O')[at % 3]}\n" for at, word in enumerate(words))
    for words in SENTENCES
)
MAP = "data.label_map={person:PER}"


def word_pieces(**options):
    pieces = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]", "a", "b", "##a", "##b"]
    return transformers.BertTokenizer({own: at for at, own in enumerate(pieces)}, **options)


def byte_pairs(kind, **options):
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "a", "b", "Ġ", "Ġa", "Ġb", "<|endoftext|>"]
    vocabulary = {own: at for at, own in enumerate(pieces)}
    return getattr(transformers, kind)(vocabulary, [("Ġ", "a"), ("Ġ", "b")], **options)


def saved_bert(words=None, **options):
    torch.manual_seed(0)
    return save(bert("BertForTokenClassification", **{**NAMES, **options}), words or word_pieces())


@torch.no_grad()
def plainly(net, tokeniser, words):
    tokens = tokeniser(words, is_split_into_words=True, return_tensors="pt")
    firsts = [tokens.word_ids().index(word) for word in range(len(words))]
    return net(**tokens).logits[0, firsts]


@torch.no_grad()
def ours(sentences, **options):
    parts = hf_text("m", False, task=TAGGING, **options)
    inputs, _ = parts.collate([(words, [0] * len(words)) for words in sentences])
    logits = parts.wrap(parts.net)(inputs["pieces"], inputs["sizes"])
    return [own[: len(words)] for own, words in zip(logits, sentences, strict=True)]


@pytest.fixture
def run(cli):
    """Gives the result, or the message of a refusal."""
    numbers = itertools.count()
    Path("test.conll").write_text(CONLL)

    def run(*words, model=("model=hf_text", "model.repo=m")):
        folder = f"run{next(numbers)}"
        quick = ("tracking=none", "snapshot=false", "evaluator.intervals=false")
        data = ("evaluator=token_classification", "data=conll", "data.path=test.conll")
        outcome = cli("run", *quick, f"hydra.run.dir={folder}", *model, *data, *words)
        assert outcome.status in (0, 2), outcome.err
        run.err = outcome.err
        return outcome.err if outcome.status else he.load(folder)

    return run


@pytest.mark.parametrize("family", ["Bert", "Roberta", "GPT2", "FNet"])
def test_a_word_gets_the_logits_of_its_first_piece_alone(cli, family):
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(**ENCODER, **NAMES)
    net = getattr(transformers, f"{family}ForTokenClassification")(config)
    saved, plain = word_pieces(padding_side="left"), word_pieces()
    if family in ("Roberta", "GPT2"):
        saved = byte_pairs(f"{family}Tokenizer", padding_side="left")
        plain = byte_pairs(f"{family}Tokenizer", add_prefix_space=True)
    if family == "FNet":  # it has no mask, so any padding would change its answers
        plain.model_input_names = ["input_ids"]
    save(net, saved)
    for words, logits in zip(SENTENCES, ours(SENTENCES), strict=True):
        torch.testing.assert_close(logits, plainly(net, plain, words), atol=1e-4, rtol=0)


def test_a_word_without_a_piece_is_an_unknown_one(cli):
    net = saved_bert()
    logits, empty = ours([["a", "\u200b", "b", "\u00a0"], []])
    torch.testing.assert_close(logits, plainly(net, word_pieces(), ["a", "[UNK]", "b", "[UNK]"]))
    assert not len(empty)


def test_each_word_is_judged_once_with_context_on_both_sides():
    random = np.random.default_rng(0)
    for _ in range(300):
        room, most = random.integers(1, 40), random.choice([1, 3, 60])
        sizes = random.integers(1, most + 1, random.integers(1, 60))
        firsts, total = sizes.cumsum() - sizes, sizes.sum()
        found = list(windows(0, np.arange(total), sizes, room))
        assert sorted(np.concatenate([own.words for own in found])) == list(range(len(sizes)))
        for own in found:
            assert len(own.pieces) <= room
            assert own.pieces[0] in firsts
            at = firsts[own.words]
            assert (own.pieces[own.places] == at).all()
            least = np.minimum(np.minimum(at, total - 1 - at), room // 4 - most)
            assert (np.minimum(own.places, len(own.pieces) - 1 - own.places) >= least).all()


def test_a_long_sentence_is_windowed(cli):
    net, words = saved_bert(max_position_embeddings=10), list("abbabaaabbab")
    first, second = (plainly(net, word_pieces(), own) for own in (words[:8], words[4:]))
    torch.testing.assert_close(ours([words])[0], torch.cat([first[:6], second[2:]]))
    with pytest.raises(he.InputError, match="no room"):
        ours([words], max_length=2)


def test_a_run_agrees_with_a_plain_loop_at_any_batch_size(run):
    net = saved_bert()
    found = [[TAGS[at] for at in plainly(net, word_pieces(), own).argmax(1)] for own in SENTENCES]
    true = [[("B-PER", "I-PER", "O")[at % 3] for at in range(len(own))] for own in SENTENCES]
    wanted = he.score(
        he.TokenClassification(), targets={"labels": true, "words": SENTENCES}, predictions=found
    )
    for size in (1, 4):
        result = run(MAP, f"data.batch_size={size}")
        assert result.samples()["predicted"].tolist() == wanted.samples()["predicted"].tolist()
        assert result.metrics["tok/Acc"].value == wanted.metrics["tok/Acc"].value
        assert not codes(result)
        assert "warning" not in run.err
    assert result.provenance["data"]["label_map"] == {"person": "PER"}
    assert result.samples()["row"].tolist()[:3] == [1, 3, 6]


def test_documents_are_groups_also_under_a_limit(run):
    saved_bert()
    Path("test.conll").write_text("\n-DOCSTART- O\n\n".join([CONLL] * 20))
    samples = run(MAP, "data.limit=12").samples()
    assert len(samples) == 12
    assert samples["group"].tolist() == (1 + samples["row"] // (CONLL.count("\n") + 3)).tolist()


def test_a_column_of_predictions_beside_the_labels_is_doubted(run):
    saved_bert()
    lines = [f"{line} O" if line else "" for line in CONLL.split("\n")]
    Path("test.conll").write_text("\n".join(lines))
    assert "ambiguous-columns" in codes(run(MAP))
    assert "ambiguous-columns" not in codes(run(MAP, "data.label_column=column2"))


def test_a_shifted_set_is_read_alike(run):
    saved_bert()
    Path("other.conll").write_text("\n-DOCSTART- O\n\n".join([CONLL] * 2))
    for test, shift in itertools.permutations(["test.conll", "other.conll"]):
        result = run(MAP, f"data.path={test}", f"+data.shift.path={shift}")
        assert result.metrics["shift/tok/Acc"].value == result.metrics["tok/Acc"].value


def test_what_does_not_fit_is_refused(run):
    saved_bert()
    message = run()
    assert "line 1 of test.conll has the tag 'B-person', which the model lacks" in message
    assert "data.label_map" in message
    assert "(renamed 'B-ORG')" in run("data.label_map={person:ORG}")
    assert "both the words and their tags" in run("data.label_column=column1")
    save(bert("BertForTokenClassification"), word_pieces())
    assert "data.class_names" in run(MAP)
    assert not codes(run(MAP, "data.class_names=[B-PER,O,I-PER]"))
    save(bert(**NAMES), word_pieces())
    assert "classifies whole texts" in run(MAP)


def test_a_model_of_ones_own_is_given_the_words(run, monkeypatch):
    Path("tagging.py").write_text(
        "def build():\n"
        "    return lambda batch: [['B-PER'] + ['O'] * (len(words) - 1) for words in batch]\n"
    )
    monkeypatch.delitem(sys.modules, "tagging", raising=False)
    model = ("model=custom", "model.net._target_=tagging.build")
    result = run(MAP, "data.class_names=[O,B-PER,I-PER]", model=model)
    assert result.metrics["ent/Precision"].value == pytest.approx(1 / 9)


def renamed(tags, label_map=None, known=("O", "B-LOC", "I-LOC")):
    parts = tagged_sentences([tags.split()], [tags.split()], known, label_map, lambda *at: str(at))
    return " ".join(known[index] for index in parts.dataset[0][1])


@pytest.mark.parametrize(
    ("tags", "label_map", "wanted"),
    [
        ("b-loc I-loc O", None, "B-LOC I-LOC O"),
        (
            "S-city B-city E-city S-x",
            {"city": "LOC", "x": "O", "S": "B", "E": "I"},
            "B-LOC B-LOC I-LOC O",
        ),
        ("0 1 2", {0: "O", 1: "I-LOC", 2: "B-LOC"}, "O I-LOC B-LOC"),
        ("I-city I-city I-land O", {"city": "LOC", "land": "LOC"}, "I-LOC I-LOC B-LOC O"),
    ],
)
def test_tags_are_renamed(tags, label_map, wanted):
    assert renamed(tags, label_map) == wanted


def test_numbers_for_tags_and_idle_names_are_warned_of():
    with pytest.warns(he.EvaluationWarning, match="number tags differently"):
        assert renamed("1 2 0") == "B-LOC I-LOC O"
    with pytest.warns(he.EvaluationWarning, match="names 'LOK'"):
        renamed("B-LOC", {"LOK": "O"})
    with pytest.raises(he.InputError, match=r"\(0, 1\) has the tag 'PER'"):
        renamed("O PER")


def test_a_real_tagger_runs_from_a_config_alone(run, hub):
    Path("test.conll").write_text("Wolfgang B-PER\nlives O\nin O\nBerlin B-LOC\n. O\n")
    result = run(model=("model=hf_text", f"model.repo={hub('dslim/bert-base-NER')}"))
    assert result.metrics["ent/F1"].value == 1
