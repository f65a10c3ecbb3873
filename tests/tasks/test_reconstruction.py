import itertools
import json
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import honesteval as he
from honesteval.training import EvaluatorHook, Hooks

X = torch.randn(24, 8, 3, generator=torch.Generator().manual_seed(0))
DATA = TensorDataset(X, torch.arange(24) % 2)
DRAWS = {
    "torch": lambda model, shape: torch.rand(shape),
    "numpy": lambda model, shape: torch.tensor(np.random.random(shape)),
    "python": lambda model, shape: torch.linspace(0, 1, 8).expand(shape) * 2 * random.random(),
    "own-torch": lambda model, shape: torch.rand(shape, generator=model.generator),
    "own-numpy": lambda model, shape: torch.tensor(model.rng.random(shape)),
}


class Halver(nn.Module):
    """Answers half of what it hides, and blanks its input in place."""

    def __init__(self, draw=DRAWS["torch"], form=lambda answer, mask, x: (answer, mask)):
        super().__init__()
        self.draw, self.form = draw, form
        self.generator, self.rng = torch.Generator().manual_seed(1), np.random.default_rng(1)

    def forward(self, x):
        mask = self.draw(self, x.shape[:-1]) < 0.5
        output = self.form(x / 2, mask, x.clone())
        x[mask] = 0
        return output


def run(model, data=DATA, size=5, task=None, seed=0, step=None, **loading):
    evaluator = he.Evaluator(task or he.Reconstruction(), seed=seed, step=step, intervals=False)
    return evaluator.run(model, DataLoader(data, size, **loading))


def values(result):
    return [result.metrics[key].value for key in ("rec/Loss", "rec/MaskRatio")]


@pytest.mark.parametrize("draw", DRAWS)
def test_a_mask_depends_on_the_seed_and_the_sample_alone(draw):
    def masks(**options):
        result = run(model, **options)
        assert result.checks == []
        return result.predictions()["mask_hashes"].tolist()

    model = Halver(DRAWS[draw])
    first = masks()
    model(X.clone())  # as training would, between two evaluations
    assert masks(size=24, shuffle=True) == first != masks(seed=1)
    assert len(set(first)) > 3


def test_the_models_own_generators_are_left_as_they_were():
    used, fresh = Halver(DRAWS["own-torch"]), Halver()
    Hooks([EvaluatorHook(he.Evaluator(he.Reconstruction()), DataLoader(DATA, 5))]).after_epoch(used)
    assert torch.equal(used.generator.get_state(), fresh.generator.get_state())


def test_masks_that_cannot_be_seeded_are_refused():
    calls = itertools.count()
    with pytest.raises(he.InputError, match="two different masks"):
        run(Halver(lambda model, shape: torch.eye(8)[None, next(calls) % 8]))
    with pytest.raises(he.InputError, match="batched=False"):
        run(Halver(), task=he.Reconstruction(batched=True))


def mse(answer, mask, x):
    return (answer - x)[mask].square().mean()


@pytest.mark.parametrize(
    "form",
    [
        lambda a, m, x: {"reconstruction": a, "mask": m[..., None].float()},
        lambda a, m, x: {"pred": a + 1, "mask": m, "target": x + 1},
        lambda a, m, x: (a.masked_fill(~m[..., None], torch.nan), m),
        lambda a, m, x: (mse(a, m, x), a.flatten(1), m),
        lambda a, m, x: {"loss": mse(a, m, x), "logits": a.flatten(1), "mask": m},
        lambda a, m, x: {"loss": mse(a, m, x), "count": m.sum(), "elements": m.numel()},
        lambda a, m, x: {"pixels": (mse(a, m, x), m.sum()), "mask": m},
    ],
)
def test_every_form_of_output_gives_the_same_numbers(form):
    assert values(run(Halver(form=form))) == pytest.approx(values(run(Halver())))


def test_masks_of_the_data_and_of_score_are_weighted_by_element():
    masks = torch.arange(8) < torch.arange(24)[:, None] % 9
    wanted = [mse(X / 2, masks, X).item(), masks.float().mean().item()]
    items = [{"x": x, "mask": mask} for x, mask in zip(X, masks, strict=True)]
    given = {"reconstruction": X / 2, "mask": masks}
    assert values(run(lambda x: x / 2, items)) == pytest.approx(wanted)
    assert values(run(lambda x: x / 2, TensorDataset(X, masks))) == pytest.approx(wanted)
    scored = he.score(he.Reconstruction(), targets=X, predictions=given)
    assert values(scored) == pytest.approx(wanted)
    assert scored.metrics["rec/Loss"].ci[0] < wanted[0] < scored.metrics["rec/Loss"].ci[1]


def test_events_with_offsets_are_cut_apart():
    def collate(events):
        return {"x": torch.cat(events), "offset": torch.tensor([len(e) for e in events]).cumsum(0)}

    def model(x, offset):
        assert offset[-1] == len(x)
        return x / 2, x[:, 0] > 0

    points = X.flatten(0, 1)
    result = run(model, points.split([3, 50, 1, 38, 100]), 3, collate_fn=collate)
    assert values(result)[0] == pytest.approx(mse(points / 2, points[:, 0] > 0, points).item())


@pytest.mark.parametrize("form", [lambda a, m, x: (a, m), lambda a, m, x: (mse(a, m, x), a, m)])
def test_no_masked_element_gives_null(form):
    result = run(Halver(lambda model, shape: torch.ones(shape), form))
    assert values(result) == [None, 0]
    assert "no element was masked" in result.metrics["rec/Loss"].reason


def test_a_model_no_better_than_the_mean_is_reported():
    checks = run(Halver(form=lambda a, m, x: (0 * a, m))).checks
    assert [check.code for check in checks] == ["no-better-than-baseline"]


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (lambda a, m, x: a, "no mask"),
        (lambda a, m, x: {"loss": mse(a, m, x)}, "has no count"),
        (lambda a, m, x: (a, m * 0.5), "more than 0 and 1"),
        (lambda a, m, x: (a, m[:, :5]), "in no way"),
        (lambda a, m, x: (a.flatten(1), m), "target is not known"),
        (lambda a, m, x: (a, m, x.mT), "has shape"),
        (lambda a, m, x: (a * torch.nan, m), "nan for sample 0"),
        (lambda a, m, x: {"loss": torch.nan, "count": 1}, "nan for sample 0"),
    ],
)
def test_bad_outputs_are_refused(form, message):
    with pytest.raises(he.InputError, match=message):
        run(Halver(form=form))


def test_the_example(cli):
    done = cli("run", "experiment=reconstruction", "data.limit=60", "tracking=none", "--json")
    results = json.loads(done.out)
    assert results["metrics"]["rec/MaskRatio"]["value"] == 6 / 16
    assert results["metrics"]["rec/Loss"]["value"] < 0.05 and results["checks"] == []


@pytest.mark.parametrize(
    "output",
    [
        {"pixel_loss": 1.0, "kl_loss": 2.0, "total_loss": 3.0, "count": 4},
        {"pixel": 1.0, "kl": 2.0, "counts": {"pixel": 4, "kl": 2}},
        {"losses": {"pixel": 1.0, "kl": 2.0, "total": 3.0}, "counts": {"pixel": 4, "kl": 2}},
    ],
)
def test_a_total_is_not_added_to_its_own_parts(output):
    assert run(lambda x: output).metrics["rec/Loss"].value == 3


def test_a_comparison_under_other_masks_says_so():
    def notices(seed):
        return " ".join(he.compare(run(Halver()), run(Halver(), seed=seed)).pairs[0].notices)

    assert "masked differently" in notices(1) and not notices(0)
