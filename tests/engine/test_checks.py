"""Each check fires on its planted fault, and none on a healthy model."""

import copy

import pytest
import torch
from helpers import blobs, codes, loader_of, passing_layer, values
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import honesteval as he
from honesteval.examples import digits
from honesteval.sources.models.checkpoints import load_weights

X, Y = blobs(300)
TASK = he.Classification(3)


class Forgetful(nn.Module):
    def forward(self, x):
        return nn.functional.dropout(x, 0.2)


class Centring(nn.Module):
    def forward(self, x):
        return x - x.mean(0)


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("seen", torch.zeros(()))

    def forward(self, x):
        self.seen += len(x)
        return x


class Flipping(TensorDataset):
    def __getitem__(self, index):
        x, y = super().__getitem__(index)
        return x * (1.1 if torch.rand(()) < 0.5 else 1), y


TWICE = torch.cat([X, X[:3]]), torch.cat([Y, Y[:3]])
FAULTS = {
    "dropped-samples": (nn.Identity(), loader_of(X, Y, drop_last=True), {}),
    "repeated-samples": (nn.Identity(), loader_of(X, Y, sampler=[*range(300), 4]), {}),
    "absent-classes": (nn.Identity(), loader_of(X[Y < 2], Y[Y < 2]), {}),
    "nondeterministic-model": (Forgetful(), loader_of(X, Y), {}),
    "batch-dependent-model": (Centring(), loader_of(X, Y), {}),
    "weights-changed": (Counting(), loader_of(X, Y), {}),
    "random-test-data": (nn.Identity(), DataLoader(Flipping(X, Y), 16), {}),
    "probabilities-as-logits": (nn.Softmax(1), loader_of(X, Y), {}),
    "class-order": (lambda x: x[:, [1, 0, 2]], loader_of(X, Y), {}),
    "no-better-than-baseline": (torch.zeros_like, loader_of(X, Y), {}),
    "duplicate-samples": (nn.Identity(), loader_of(*TWICE), {}),
    "train-overlap": (nn.Identity(), loader_of(X, Y), {"train": loader_of(X[:2], Y[:2])}),
}


@pytest.mark.parametrize("code", FAULTS)
def test_a_planted_fault_fires_its_check_alone_and_changes_no_number(code):
    model, loader, more = FAULTS[code]

    def run(**options):
        evaluator = he.Evaluator(TASK, intervals=False, **options)
        return evaluator.run(copy.deepcopy(model), loader, **more)

    with pytest.warns(he.EvaluationWarning, match=code):
        checked = run()
    unchecked = run(checks=False)
    also = ["no-better-than-baseline"] if values(checked)["cls/Acc"] <= 1 / 3 else []
    assert (set(codes(checked)), codes(unchecked)) == ({code, *also}, [])
    assert values(checked) == values(unchecked)
    with pytest.raises(he.CheckFailed, match=code):
        run(strict=[code])


@pytest.mark.parametrize("code", ["nondeterministic-model", "batch-dependent-model"])
def test_the_model_is_also_checked_without_a_dataloader(code):
    batches = zip(X.split(32), Y.split(32), strict=True)
    assert codes(he.Evaluator(TASK, intervals=False).run(FAULTS[code][0], batches)) == [code]


def test_checks_do_not_run_the_callers_own_model():
    model = Counting()
    he.Evaluator(TASK, intervals=False).run(model, loader_of(X, Y))
    assert model.seen == 300


def test_checks_leave_parameters_that_the_model_writes_to():
    class Drifting(nn.Linear):
        def forward(self, x):
            self.bias.data += 1
            return x

    model = Drifting(3, 3)
    nn.init.zeros_(model.bias)
    result = he.Evaluator(TASK, intervals=False).run(model, loader_of(X, Y, batch_size=150))
    assert (codes(result), model.bias.tolist()) == (["weights-changed"], [2, 2, 2])


@pytest.mark.parametrize(
    ("n_classes", "labels", "predicted"),
    [(3, [0, 1] * 100, [1, 2] * 100), (2, [0] * 192 + [1] * 8, [1] * 192 + [0] * 8)],
)
def test_class_order_with_an_absent_or_a_rare_class(n_classes, labels, predicted):
    result = he.score(he.Classification(n_classes), targets=labels, predictions=predicted)
    assert "class-order" in codes(result)


def test_an_input_has_one_hash_in_a_tuple_and_in_a_dict():
    train = [{"image": X[:2], "label": Y[:2]}]
    result = he.Evaluator(TASK, intervals=False).run(nn.Identity(), loader_of(X, Y), train=train)
    assert codes(result) == ["train-overlap"]


def test_a_dataset_that_reads_only_whole_batches_is_still_evaluated():
    class Batched(torch.utils.data.Dataset):
        def __len__(self):
            return len(X)

        def __getitems__(self, indices):
            return [(X[index], Y[index]) for index in indices]

    result = he.Evaluator(TASK, intervals=False).run(nn.Identity(), DataLoader(Batched(), 50))
    assert (result.confusion.sum(), codes(result)) == (300, [])


def test_a_strict_failure_keeps_the_run(tmp_path):
    with pytest.raises(he.CheckFailed):
        he.score(TASK, targets=Y, logits=X.softmax(1), strict=True, out=tmp_path)
    assert codes(he.load(tmp_path)) == ["probabilities-as-logits"]


def test_padding_without_a_mask_is_batch_dependence():
    def pad(items):
        rows, labels = zip(*items, strict=True)
        return nn.utils.rnn.pad_sequence(rows, batch_first=True), torch.stack(labels)

    # The first samples are the longest, and so are never padded among themselves.
    items = [(X[i].repeat(9 - i % 8, 1), Y[i]) for i in range(300)]
    loader = DataLoader(items, 16, collate_fn=pad)
    evaluator = he.Evaluator(TASK, intervals=False)
    assert codes(evaluator.run(lambda x: x.mean(1), loader)) == ["batch-dependent-model"]
    assert codes(evaluator.run(lambda x: x.sum(1), loader)) == []


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
@pytest.mark.parametrize("form", ["plain", "bf16", "quantised", "mc dropout", "scripted"])
def test_all_are_silent_on_a_cnn_with_batch_norm(form):
    parts = digits.model("cnn")
    load_weights(parts.net, parts.checkpoint)
    model = {
        "quantised": lambda net: torch.ao.quantization.quantize_dynamic(net, {nn.Linear}),
        "mc dropout": lambda net: he.MCDropout(net, 3),
        "scripted": torch.jit.script,
    }.get(form, lambda net: net)(parts.net)
    task = he.Classification(10, ensemble=form == "mc dropout")
    evaluator = he.Evaluator(task, intervals=False, precision="bf16" if form == "bf16" else "fp32")
    test, train = (loader_of(*digits.digits(split), batch_size=64) for split in ("test", "train"))
    result = evaluator.run(model, test, train=train)
    assert codes(result) == []
    assert result.metrics["cls/Acc"].value > 0.95


def test_flops_are_also_counted_under_inference_mode():
    model, loader = passing_layer(), loader_of(X, Y)
    with torch.inference_mode():
        assert values(he.Evaluator(TASK).run(model, loader))["cplx/flops"] == 18


def test_flops_are_for_one_sample():
    for size in (1, 32):
        result = he.Evaluator(TASK).run(passing_layer(), loader_of(X, Y, batch_size=size))
        assert (values(result)["cplx/flops"], values(result)["cplx/params"]) == (18, 12)


@pytest.mark.parametrize("leaks", [False, True])
def test_padding_that_moves_only_one_text_is_found(leaks):
    class Pooling(nn.Module):
        def forward(self, x, attention_mask):
            # Only a text that starts with 1 sees its padding.
            seen = attention_mask | ((x[:, :1] == 1) & leaks)
            return torch.stack([(x * seen).sum(1), seen.sum(1)], dim=1).float()

    def padded(items):
        x = nn.utils.rnn.pad_sequence([text for text, _ in items], batch_first=True)
        return {"x": x, "attention_mask": x != 0, "labels": torch.tensor([y for _, y in items])}

    texts = [(torch.arange(i, i + 2 + i % 3) + (i != 1), i % 2) for i in range(40)]
    texts[0] = (torch.tensor([7, 7]), 0)
    loader = torch.utils.data.DataLoader(texts, 16, collate_fn=padded)
    result = he.Evaluator(he.Classification(2), intervals=False).run(Pooling(), loader)
    assert ("batch-dependent-model" in codes(result)) == leaks
