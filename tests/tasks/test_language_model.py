import math

import numpy as np
import pytest
import torch
from helpers import codes, values
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.data import DataLoader

import honesteval as he

pytestmark = pytest.mark.filterwarnings("ignore::honesteval.EvaluationWarning")

SIZE = 12
TASK = he.LanguageModel()
TABLE = 3 * torch.randn(SIZE, SIZE, generator=torch.Generator().manual_seed(0))


class Bigram(nn.Module):
    """The texts' own source, but for a bias by position that left padding would shift."""

    def __init__(self, peeks=False):
        super().__init__()
        self.table, self.peeks = nn.Parameter(TABLE.clone()), peeks

    def forward(self, input_ids, attention_mask=None):
        by_position = torch.arange(input_ids.shape[1])[:, None] * torch.arange(SIZE)
        logits = self.table[input_ids] + 0.3 * by_position.sin()
        return logits + self.peeks * 5 * torch.eye(SIZE)[input_ids.roll(-1, 1)]


def texts(lengths, seed=0):
    rng, chances = np.random.default_rng(seed), TABLE.double().softmax(1).numpy() * 0.9 + 0.1 / SIZE
    found = [[int(rng.integers(SIZE))] for _ in lengths]
    for text, length in zip(found, lengths, strict=True):
        text += (int(rng.choice(SIZE, p=chances[text[-1]])) for _ in range(length - 1))
    return [torch.tensor(text) for text in found]


def loader(documents, batch_size, side="right", labels=lambda ids, mask: ids.where(mask, -100)):
    def collate(items):
        ids = nn.utils.rnn.pad_sequence(items, True, -1, side)
        batch = {"input_ids": ids.clamp(min=0), "attention_mask": (ids >= 0).long()}
        return batch if labels is None else {**batch, "labels": labels(ids.clamp(min=0), ids >= 0)}

    return DataLoader(documents, batch_size, collate_fn=collate)


@torch.no_grad()
def logits_of(documents):
    return [Bigram()(text[None])[0] for text in documents]


def mean_loss(documents):
    pairs = zip(logits_of(documents), documents, strict=True)
    losses = [
        nn.functional.cross_entropy(own[:-1].double(), text[1:], reduction="none")
        for own, text in pairs
    ]
    return float(torch.cat(losses).mean())


DOCUMENTS = texts([5 + 7 * n % 23 for n in range(30)])


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("batch_size", [1, 7])
@pytest.mark.parametrize(
    "labels", [lambda ids, mask: ids.where(mask, -100), lambda ids, _: ids, None]
)
def test_padding_changes_nothing(side, batch_size, labels):
    result = he.Evaluator(TASK).run(Bigram(), loader(DOCUMENTS, batch_size, side, labels))
    assert result.metrics["lm/NLL"].value == pytest.approx(mean_loss(DOCUMENTS), rel=1e-6)
    assert codes(result) == []


def test_a_hook_follows_the_perplexity():
    hook = he.training.EvaluatorHook(he.Evaluator(TASK), loader(DOCUMENTS, 8))
    he.training.Hooks([hook]).after_epoch(Bigram())
    assert hook.select == "lm/Perplexity"
    assert hook.history[0]["lm/Perplexity"] == pytest.approx(math.exp(mean_loss(DOCUMENTS)))


def test_the_interval_of_a_perplexity_is_that_of_its_loss():
    metrics = he.score(TASK, targets=DOCUMENTS, logits=logits_of(DOCUMENTS)).metrics
    assert metrics["lm/Perplexity"].ci == pytest.approx(np.exp(metrics["lm/NLL"].ci))


@pytest.mark.parametrize("is_shifted", [False, True])
@pytest.mark.parametrize("shift_labels", [False, True])
@pytest.mark.parametrize("sees_inputs", [False, True])
def test_labels_are_shifted_exactly_once(is_shifted, shift_labels, sees_inputs):
    ids = torch.stack(texts([21] * 20))
    inputs, labels = ids[:, :-1], ids[:, 1:] if is_shifted else ids[:, :-1]
    task = he.LanguageModel(shift_labels=shift_labels)
    if sees_inputs:
        result = he.Evaluator(task).run(Bigram(), [(inputs, labels)])
    else:
        result = he.score(task, targets=labels, logits=Bigram()(inputs))
    assert codes(result) == (["label-shift"] if is_shifted == shift_labels else [])
    assert all(f"shift_labels={not shift_labels}" in check.message for check in result.checks)


def test_random_logits_show_no_label_shift():
    rng = np.random.default_rng(0)
    for length in [3, 10, 40] * 15:
        logits, labels = rng.normal(0, 3, (2, length, SIZE)), rng.integers(SIZE, size=(2, length))
        assert codes(he.score(TASK, targets=labels, logits=logits, intervals=False)) == []


def test_a_model_that_sees_ahead_is_found():
    result = he.Evaluator(TASK).run(Bigram(peeks=True), loader(DOCUMENTS, 8))
    assert "non-causal-model" in codes(result)


def test_a_masked_model_is_refused():
    masked = type("BertForMaskedLM", (Bigram,), {})()
    with pytest.raises(he.InputError, match="BertForMaskedLM is a masked model"):
        he.Evaluator(TASK).run(masked, loader(DOCUMENTS, 8))


@pytest.mark.parametrize("pipeline", ["score", "accumulator"])
def test_logits_are_neither_widened_whole_nor_saved(tmp_path, pipeline):
    logits, labels = torch.randn(2, 40, 50_257).bfloat16(), torch.randint(50_257, (2, 40))
    made = []

    class Sizes(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            output = func(*args, **(kwargs or {}))
            if isinstance(output, torch.Tensor) and not func.is_view:
                made.append(output.numel())
            return output

    meter = he.Accumulator(TASK)
    with Sizes():
        if pipeline == "score":
            result = he.score(TASK, targets=labels, logits=logits, out=tmp_path / "run")
        else:
            meter.update(logits, labels)
            result = meter.compute(out=tmp_path / "run")
    wanted = nn.functional.cross_entropy(logits[:, :-1].double().mT, labels[:, 1:])
    assert result.metrics["lm/NLL"].value == pytest.approx(float(wanted), rel=1e-7)
    assert max(made) < logits.numel() / 10
    assert sum(file.stat().st_size for file in tmp_path.glob("run/predictions/*")) < 5000


def test_a_tie_goes_to_the_lowest_id():
    logits = torch.tensor([[[1.0, 1, 0], [1, 1, 0], [0, 2, 2], [0, 0, 0]]])
    result = he.score(TASK, targets=[[2, 0, 1, 1]], logits=logits)
    assert result.metrics["lm/TokenAcc"].value == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("lengths", "caution"),
    [([33_000], None), ([2000], "short blocks of one text"), ([500] * 3, "only 3 documents")],
)
def test_few_long_texts_get_an_interval_from_blocks(tmp_path, lengths, caution):
    documents = texts(lengths)
    logits = logits_of(documents)
    result = he.score(TASK, targets=documents, logits=logits, out=tmp_path / "run")
    loss = result.metrics["lm/NLL"]
    assert loss.value == pytest.approx(mean_loss(documents)) and loss.n == len(lengths)
    assert loss.ci[0] < loss.value < loss.ci[1] and "blocks" in loss.ci_method
    assert caution in loss.caution if caution else loss.caution is None
    assert len(result.samples()) == len(lengths)
    blurred = he.score(TASK, targets=documents, logits=[own / 3 for own in logits])
    assert he.compare(he.load(tmp_path / "run"), blurred).metrics["lm/NLL"].verdict == "worse"


def test_blocks_that_drift_carry_a_caution():
    (text,) = texts([33_000])
    logits = logits_of([text])[0] * torch.linspace(1, 0, 33_000)[:, None]
    result = he.score(TASK, targets=[text], logits=[logits])
    assert "neighbouring blocks" in result.metrics["lm/NLL"].caution


def test_declared_groups_are_never_cut_into_blocks():
    documents = texts([500] * 3)
    result = he.score(TASK, targets=documents, logits=logits_of(documents), groups=[0, 1, 2])
    assert "3 groups" in result.metrics["lm/NLL"].ci_reason


def test_bytes_and_words_need_the_text():
    logits, labels = torch.zeros(1, 5, 4), torch.zeros(1, 5, dtype=torch.long)
    found = values(he.score(TASK, targets={"labels": labels, "text": [" é b\n"]}, logits=logits))
    assert found["lm/BitsPerByte"] == pytest.approx(8 / 6)
    assert found["lm/WordPerplexity"] == pytest.approx(4)
    with pytest.raises(he.InputError, match="lm/BitsPerByte needs the text"):
        he.score(TASK, targets=labels, logits=logits, metrics="lm/BitsPerByte")


def test_a_document_without_a_predicted_token_is_named():
    labels = torch.tensor([[1, 2, 3], [1, -100, -100]])
    result = he.score(TASK, targets=labels, logits=torch.zeros(2, 3, 4), ids=["a", "b"])
    assert codes(result) == ["empty-documents"] and "samples b" in result.checks[0].message
    assert result.metrics["lm/NLL"].n == 1


def test_an_impossible_token_gives_no_number():
    logits = torch.tensor([[[0, -math.inf], [0, 0]]])
    score = he.score(TASK, targets=[[0, 1]], logits=logits).metrics["lm/Perplexity"]
    assert score.value is None and "probability 0" in score.reason


@pytest.mark.parametrize(
    ("targets", "logits", "message"),
    [
        ([[0, 1, 4]], torch.zeros(1, 3, 4), "sample 0 has the label 4 at position 2"),
        ([[0, 1, -1]], torch.zeros(1, 3, 4), "mark padding with ignore_index"),
        ([[0, 1]], torch.zeros(1, 3, 4), r"shape \(1, 3, 4\) and the labels \(1, 2\)"),
        ([[0, 1]], torch.zeros(1, 2), r"Give \(N, T, V\) logits"),
        ([[0.5, 1]], torch.zeros(1, 2, 4), "as integers"),
        ([[0, 1]], torch.full((1, 2, 4), math.nan), "logits of sample 0 hold NaN"),
        ([[-100, -100]], torch.zeros(1, 2, 4), "no token of the test set is predicted"),
        ({"labels": [[0, 1]], "text": [""]}, torch.zeros(1, 2, 4), "sample 0 is an empty document"),
    ],
)
def test_bad_input_is_refused(targets, logits, message):
    with pytest.raises(he.InputError, match=message):
        he.score(TASK, targets=targets, logits=logits)


def test_saved_logits_are_scored_from_their_file(cli):
    documents = texts([9] * 4)
    logits, labels = torch.stack(logits_of(documents)), torch.stack(documents)
    np.savez("saved.npz", logits=logits.numpy(), labels=labels.numpy())
    cli("score", "saved.npz", "--task", "language_model", "--tracking", "none", "--out", "run")
    assert he.load("run").metrics["lm/NLL"].value == pytest.approx(mean_loss(documents))


@pytest.mark.parametrize("step", [None, lambda model, batch: (model(batch[0]), batch[1])])
@pytest.mark.parametrize("peeks", [False, True])
def test_a_model_that_peeks_is_noticed_in_a_tuple_and_behind_a_step(step, peeks):
    ids = torch.stack(texts([9] * 4))
    result = he.Evaluator(TASK, step=step).run(Bigram(peeks), [(ids, ids)])
    assert codes(result) == ["non-causal-model"] * peeks


@pytest.mark.parametrize("as_tuple", [False, True])
def test_labels_beside_their_text_move_with_the_padding(as_tuple):
    documents = texts([9, 4, 6])
    (batch,) = loader(documents, 3, "left")
    target = {"labels": batch.pop("labels"), "text": ["a b", "c", "d"]}
    batch = (batch, target) if as_tuple else {**batch, "labels": target}
    result = he.Evaluator(TASK).run(Bigram(), [batch])
    assert result.metrics["lm/NLL"].value == pytest.approx(mean_loss(documents))


@pytest.mark.parametrize(
    ("labels", "is_doubted"),
    [
        ([[0, 1, 2, 3], [0, 2, 1, -100]], False),
        ([[1, 1, 2, 3], [2, 2, 1, -100]], True),
        ([[-100, -100, 2, 3], [-100, -100, 1, 1]], True),
    ],
)
def test_text_that_is_not_predicted_is_doubted(labels, is_doubted):
    targets = {"labels": torch.tensor(labels), "text": ["abc", "ba"]}
    result = he.score(TASK, targets=targets, logits=torch.zeros(2, 4, SIZE))
    assert codes(result) == ["unscored-text"] * is_doubted


def test_probabilities_are_doubted():
    ids = torch.stack(texts([9] * 4))
    result = he.Evaluator(TASK).run(nn.Sequential(Bigram(), nn.Softmax(-1)), [(ids, ids)])
    assert codes(result) == ["probabilities-as-logits"]


@pytest.mark.parametrize("shift_labels", [False, True])
def test_a_lone_label_that_is_shifted_already_is_noticed(shift_labels):
    ids, labels = torch.arange(8).repeat(4, 1), torch.full((4, 8), -100)
    labels[:, -1] = 8
    result = he.Evaluator(he.LanguageModel(shift_labels=shift_labels)).run(
        Bigram(), [(ids, labels)]
    )
    assert ("label-shift" in codes(result)) == shift_labels
