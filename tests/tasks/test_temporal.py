import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from temporal.dynvision import ALL, MEASURES
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import honesteval as he
from honesteval.temporal import StimulusDuration, StimulusNoise, table

DATA = TensorDataset(
    torch.randn(9, 1, 4, 4, generator=torch.Generator().manual_seed(0)), torch.arange(9) % 3
)


class Net(nn.Module):
    """One function, whose layer `tap` sees the same responses in any of several ways."""

    def __init__(self, calls="each step"):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.tap, self.out = nn.Conv2d(1, 2, 2), nn.Identity(), nn.Linear(18, 3)
        self.calls = calls

    def response(self, x):
        return self.conv(x.flatten(0, 1)).unflatten(0, x.shape[:2]).cumsum(1)

    def forward(self, x):
        response = self.response(x)
        seen = {
            "each step": response.unbind(1),
            "samples first": [response],
            "steps first": [response.transpose(0, 1)],
            "folded": [response.flatten(0, 1)],
            "folded, steps first": [response.transpose(0, 1).flatten(0, 1)],
            "late": response.unbind(1)[3:],
            "late, at once": [response[:, 3:]],
            "twice a step": response.unbind(1) * 2,
            "pooled": [response.mean()],
            "last step": [response[:, -1]],
        }
        for part in seen[self.calls]:
            self.tap(part.clone()).zero_()  # as an in-place activation would overwrite it
        return self.out(response.flatten(2))


def run(net=None, batch_size=4, idle=1, out=None, shuffle=False, **options):
    stimulus = StimulusNoise(DATA, dsteps=3, stim=1, idle=idle, temporal_mode="dynamic")
    task = he.Temporal(3, **{"layers": "tap", "measures": list(MEASURES), **options})
    evaluator = he.Evaluator(task, checks=False, intervals=False)
    return evaluator.run(net or Net(), DataLoader(stimulus, batch_size, shuffle), out=out), stimulus


def warmed(stimulus):
    inputs = torch.stack([stimulus[i][0] for i in range(len(stimulus))])
    return torch.cat([torch.zeros_like(inputs[:, :1]), inputs], dim=1)


@pytest.mark.parametrize(
    "calls",
    [
        *("each step", "samples first", "steps first", "folded", "folded, steps first"),
        *("late", "late, at once"),
    ],
)
@pytest.mark.parametrize("batch_size", [4, 9])  # 4 is also the number of steps, and leaves 1 over
def test_responses_are_the_same_however_the_layer_is_called(calls, batch_size):
    net = Net(calls)
    result, stimulus = run(net, batch_size, keep_responses=True)
    with torch.no_grad():
        wanted = net.response(warmed(stimulus)).double()[:, 1:]
    wanted[:, : 2 * calls.startswith("late")] = 0
    saved = result.predictions()
    np.testing.assert_allclose(saved["responses/tap"], wanted, atol=1e-6)
    for name, measure in MEASURES.items():
        np.testing.assert_allclose(saved[f"responses/tap_{name}"], measure(wanted), atol=1e-6)
    assert not net.tap._forward_hooks


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("stepwise", [False, True])
def test_torchs_recurrent_layers_are_read_in_their_own_order(batch_first, stepwise):
    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.tap = nn.GRU(16, 3, batch_first=batch_first)

        def forward(self, x):
            axis, state, parts = int(batch_first), None, []
            for part in x.flatten(2).movedim(1, axis).split(1 if stepwise else 99, axis):
                output, state = self.tap(part, state)
                parts.append(output)
            return torch.cat(parts, axis).movedim(axis, 1)

    saved = run(Recurrent())[0].predictions()
    wanted = saved["logits"].var(axis=2, ddof=1)
    np.testing.assert_allclose(saved["responses/tap_feature_variance"], wanted, atol=1e-6)


def test_idle_steps_warm_the_state_and_are_not_recorded():
    (warm, stimulus), (cold, _) = run(), run(idle=0)
    saved = warm.predictions()
    np.testing.assert_allclose(saved["logits"], Net()(warmed(stimulus))[:, 1:].detach(), atol=1e-6)
    assert not np.allclose(saved["logits"], cold.predictions()["logits"])
    assert "responses/tap" not in saved


@pytest.mark.parametrize(
    ("net", "options", "message"),
    [
        (Net("twice a step"), {}, "ran 8 times in 4 steps"),
        (Net("pooled"), {}, r"gave shape \(\)"),
        (Net(), {"layers": ["tapp"]}, "Did you mean 'tap'"),
        (Net(), {"measures": ["response_max"]}, "measures="),
        (lambda x: x.flatten(2)[:, -1, :3], {"layers": ()}, r"\(4, 4, 3\) is needed"),
    ],
)
def test_what_cannot_be_recorded_is_refused(net, options, message):
    with pytest.raises(he.InputError, match=message):
        run(net, **options)


def test_a_layer_without_a_time_axis_is_a_check():
    (check,) = run(Net("last step"))[0].checks
    assert check.code == "ambiguous-output" and "no time axis" in check.message


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"targets": [0, 1]}, "through a stimulus"),
        ({"targets": [[0, 0], [0, 3]]}, "label 3 at step 1 of sample 1"),
        ({"targets": [[0, 0], [-100, 1]]}, "Mark void steps with -1"),
        ({"logits": np.full((2, 2, 3), np.nan)}, "sample 0 holds NaN"),
        ({"logits": None, "probs": np.full((2, 2, 3), 1 / 3)}, "Give logits"),
    ],
)
def test_bad_predictions_are_refused(given, message):
    fine = {"targets": [[0, 0], [1, 1]], "logits": np.zeros((2, 2, 3))}
    with pytest.raises(he.InputError, match=message):
        he.score(he.Temporal(3), **fine | given)


def test_accuracy_over_time_has_an_interval_over_the_labelled_samples():
    targets = np.array([[-1, 1, -1]] * 10 + [[-1, -1, -1]] * 5)
    guesses = np.array([[0, 1, 1]] * 7 + [[0, 0, 1]] * 8)
    metrics = he.score(he.Temporal(2), targets=targets, logits=np.eye(2)[guesses] * 3).metrics
    assert [metrics[f"time/Acc/t{step}"].value for step in range(3)] == [0, 0.7, 1]
    assert metrics["time/Acc/t1"].n == 10
    exact = stats.binomtest(7, 10).proportion_ci()
    assert metrics["time/Acc/t1"].ci == pytest.approx(tuple(exact))


def test_a_blank_stimulus_has_responses_and_no_accuracy(tmp_path):
    loader = DataLoader(StimulusDuration(DATA, dsteps=3, stim=0), 9)
    result = he.Evaluator(he.Temporal(3, layers=["tap"])).run(Net(), loader, out=tmp_path / "run")
    assert result.metrics["time/FinalAcc"].value is None
    assert "void" in result.metrics["time/FinalAcc"].reason
    assert table(result).tap_response_avg.notna().all()


def test_checks_doubt_a_constant_model_and_probabilities_but_not_a_late_answer():
    def codes(logits):
        return [c.code for c in he.score(he.Temporal(2), targets=targets, logits=logits).checks]

    targets = np.stack([np.arange(10) % 2, np.full(10, -1)], axis=1)
    late = np.eye(2)[np.stack([np.zeros(10, dtype=int), targets[:, 0]], axis=1)]
    assert codes(3 * late) == []
    assert codes(late) == ["probabilities-as-logits"]
    assert codes(0 * late) == ["no-better-than-baseline"]


def test_a_run_its_folder_and_its_export_give_one_table(cli, tmp_path):
    result, _ = run(out=tmp_path / "run", shuffle=True, export=True, keep_responses=True)
    wanted = table(result, parameter="ssnr", measures=ALL)
    assert (wanted.ssnr == 0.5).all()
    first = torch.load(tmp_path / "run/test_responses.pt", weights_only=True)
    np.testing.assert_array_equal(first["classifier"], result.predictions()["logits"])
    np.testing.assert_array_equal(first["tap"], result.predictions()["responses/tap"])
    files = ["--responses", "run/test_responses.pt", "--test_outputs", "run/test_outputs.csv"]
    for inputs in (["run"], files):
        assert cli("process", *inputs, "--parameter", "ssnr", "--measures", *ALL).status == 0
        pd.testing.assert_frame_equal(pd.read_csv("test_data.csv"), wanted, check_dtype=False)
    assert cli("process", "run", "--remove_input_responses", "True").status == 0
    assert (tmp_path / "run/test_responses.pt").exists()
    assert (tmp_path / "run/performance.png").exists()


def test_whole_layers_give_measures_that_were_not_taken_at_capture():
    kept, _ = run(measures=(), keep_responses=True, shuffle=True)
    pd.testing.assert_frame_equal(table(kept, measures=ALL), table(run()[0], measures=ALL))
    with pytest.raises(he.InputError, match="feature_variance of 'tap'"):
        table(run(measures="response_avg")[0], measures=["feature_variance"])


def test_a_run_of_another_task_has_no_table():
    with pytest.raises(he.InputError, match="classification task"):
        table(he.score(he.Classification(2), targets=[0, 1], predictions=[0, 1]))


def test_channels_before_time_are_not_silently_read_as_a_late_start():
    class ChannelsFirst(Net):
        def forward(self, x):
            response = self.tap(self.response(x).transpose(1, 2))
            return self.out(response.transpose(1, 2).flatten(2))

    loader = DataLoader(StimulusDuration(DATA, dsteps=6), 9)
    with pytest.warns(he.EvaluationWarning, match="6 on axis 2"):
        he.Evaluator(he.Temporal(3, layers="tap"), intervals=False).run(ChannelsFirst(), loader)


def test_a_conv3d_with_as_many_channels_as_steps_is_not_silently_misread():
    class Convolved(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.out = nn.Conv3d(1, 6, 1), nn.LazyLinear(3)

        def forward(self, x):
            return self.out(self.conv(x.transpose(1, 2)).transpose(1, 2).flatten(2))

    net, loader = Convolved(), DataLoader(StimulusDuration(DATA, dsteps=6), 9)
    net(next(iter(loader))[0])
    with pytest.warns(he.EvaluationWarning, match="6 on axis 2"):
        he.Evaluator(he.Temporal(3, layers="conv"), intervals=False, checks=False).run(net, loader)
