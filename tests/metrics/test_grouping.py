import numpy as np
import pytest
import torch

import honesteval as he


class Blind(torch.nn.Module):
    """Its logit is the first input, whatever the others say."""

    def __init__(self):
        super().__init__()
        self.body = torch.nn.Identity()

    def forward(self, x):
        return self.body(x)[:, 0]


def loss(gap, n=12_000, seed=0, **options):
    """Two groups of one confidence, whose accuracies are `gap` above and below it."""
    rng = np.random.default_rng(seed)
    confidence, side = rng.uniform(0.55, 0.8, n), rng.choice([-1, 1], n)
    labels = rng.random(n) < confidence + gap * side
    inputs = np.column_stack([np.log(confidence / (1 - confidence)), side, rng.normal(size=n)])
    task = he.Classification(2, grouping_loss="body", **options)
    evaluator = he.Evaluator(task, intervals=False, checks=False)
    result = evaluator.run(Blind(), [(torch.tensor(inputs), torch.tensor(labels))])
    return result.metrics["cls/GroupingLoss"]


@pytest.mark.parametrize("gap", [0, 0.2])
@pytest.mark.parametrize("n_bins", [1, 15])
def test_a_known_loss_is_recovered_however_wide_the_bins(gap, n_bins):
    assert loss(gap, n_bins=n_bins).value == pytest.approx(2 * gap**2, abs=0.01)


def test_too_few_samples_give_no_value():
    score = loss(0.2, n=50)
    assert score.value is None
    assert "no bin of confidence could be split" in score.reason


def test_predictions_without_features_are_refused():
    with pytest.raises(he.InputError, match="needs features"):
        he.score(he.Classification(2, grouping_loss="body"), targets=[0], logits=[1.0])
