import csv

import numpy as np
import pytest
import torch
from contract.cases_regression import errors, fit, interval
from scipy import stats
from torch import distributions as D
from torch.utils.data import DataLoader, TensorDataset

import honesteval as he
from honesteval.runs.run import Run

NORMAL = he.Regression(dist_family="normal")
RNG = np.random.default_rng(0)
Y = RNG.normal(size=40)
LOC, SCALE = Y + 0.5 * RNG.normal(size=40), RNG.uniform(0.3, 0.8, 40)
POINT = he.Regression()


def scored(predictions, targets=Y, task=POINT, **options):
    options = {"intervals": False, **options}
    return he.score(task, targets=targets, predictions=predictions, **options)


def loader(x, y, batch_size=13):
    return DataLoader(TensorDataset(torch.as_tensor(x), torch.as_tensor(y)), batch_size)


def ran(model, x, y=Y, task=POINT, **sets):
    return he.Evaluator(task, intervals=False).run(model, loader(x, y), **sets)


def values(result):
    return {key: s.value for key, s in result.metrics.items() if not key.startswith("cplx/")}


def codes(result):
    return [check.code for check in result.checks]


def with_one(array, value):
    changed = np.array(array, float)
    changed[17] = value
    return changed


@pytest.mark.parametrize(("predicted", "true"), [((3, 1), (3,)), ((3,), (3, 1))])
def test_a_column_is_aligned_with_a_vector(predicted, true):
    exact = np.array([2.0, 4.0, 9.0])
    result = scored(exact.reshape(predicted), exact.reshape(true))
    assert result.metrics["reg/MSE"].value == 0
    assert result.predictions()["predictions"].shape == result.predictions()["targets"].shape


@pytest.mark.parametrize("outputs", [1, 3])
def test_a_last_batch_of_one_may_be_squeezed(outputs):
    y = RNG.normal(size=(40, outputs))
    assert values(ran(lambda x: x.squeeze(), y + 0.25, y))["reg/MAE"] == pytest.approx(0.25)


@pytest.mark.parametrize("offset", [1e9, -1e9, 1e12])
def test_r2_and_its_interval_survive_a_large_offset(offset):
    rng = np.random.default_rng(1)
    targets = rng.integers(-99, 99, 30) / 64
    predictions = targets + rng.integers(-20, 20, 30) / 64
    near, far = (
        scored(predictions + shift, targets + shift, intervals=True).metrics["reg/R2"]
        for shift in (0, offset)
    )
    assert (far.value, *far.ci) == pytest.approx((near.value, *near.ci), abs=1e-9)


def test_r2_of_a_slice_is_centred_on_the_slice():
    site = np.arange(40) % 2
    result = scored(LOC + 1e9 * site, Y + 1e9 * site, metadata={"site": site})
    wanted = errors(LOC[site == 1], Y[site == 1])["reg/R2"]
    assert result.slices["site"]["1"]["reg/R2"].value == pytest.approx(wanted, abs=1e-6)


def test_constant_targets_have_no_r2_and_no_baseline():
    result = scored(LOC, np.full(40, 0.1))
    assert result.metrics["reg/R2"].value is None
    assert "all the same" in result.metrics["reg/R2"].reason
    assert not result.checks


@pytest.mark.parametrize(
    ("predictions", "fires"),
    [(LOC, False), (np.full(40, Y.mean()), True), (100 * LOC, True), (0.05 * LOC, False)],
)
def test_no_better_than_the_mean(predictions, fires):
    assert ("no-better-than-baseline" in codes(scored(predictions))) == fires


def test_an_ensemble_is_a_mixture_and_not_its_mean_parameters():
    members = {"loc": np.tile([-3.0, 3.0], (2, 1)), "scale": np.ones((2, 2))}
    found = values(scored(members, [-3, 3], he.Regression(dist_family="normal", ensemble=True)))
    assert found["reg/NLL"] == pytest.approx(-np.log(stats.norm.pdf([0, 6]).mean()))
    assert found["reg/NLL"] < -stats.norm.logpdf(3) - 3


def normal(x):
    return D.Normal(x[..., 0], x[..., 1])


@pytest.mark.parametrize("task", [POINT, NORMAL])
@pytest.mark.parametrize("model", [normal, lambda x: D.Independent(normal(x[:, None]), 1)])
def test_a_distribution_is_scored_as_its_parameters(task, model):
    wanted = values(scored({"loc": LOC, "scale": SCALE}, task=NORMAL))
    assert values(ran(model, np.stack([LOC, SCALE], axis=1), task=task)) == pytest.approx(wanted)


@pytest.mark.parametrize(
    "model",
    [
        lambda x: D.Laplace(x, 0.5),
        lambda x: D.StudentT(3.0, x, 0.5),
        lambda x: D.Gamma(x + 1, 2.0),
        lambda x: D.Chi2(x),
        lambda x: D.Cauchy(x, 0.5),
    ],
)
def test_nll_is_torch_s(model):
    x, y = torch.tensor(np.exp(LOC)), torch.tensor(np.exp(Y))
    found = values(ran(model, x, y, he.Regression(dist_estimate="median")))
    assert found["reg/NLL"] == pytest.approx(-model(x).log_prob(y).mean().item())


def density_network(x, layout):
    """Three components for two outputs, with the components on either side of the outputs."""
    if layout == "components last":
        return D.MixtureSameFamily(D.Categorical(logits=x[:, :1].expand_as(x)), D.Normal(x, 0.7))
    components = D.Independent(D.Normal(x.transpose(1, 2), 0.7), 1)
    return D.MixtureSameFamily(D.Categorical(logits=x[:, 0]), components)


@pytest.mark.parametrize("layout", ["components last", "outputs last"])
def test_a_mixture_keeps_its_weights(layout):
    x, y = torch.tensor(RNG.normal(size=(40, 2, 3))), torch.tensor(RNG.normal(size=(40, 2)))
    result = ran(lambda x: density_network(x, layout), x, y)
    marginals = density_network(x, "components last")
    assert values(result)["reg/NLL"] == pytest.approx(-marginals.log_prob(y).mean().item())
    assert values(result)["reg/MAE"] == pytest.approx((marginals.mean - y).abs().mean().item())
    saved = result.predictions()
    again = scored({name: saved[name] for name in ("loc", "scale", "weights")}, y, NORMAL)
    assert values(again) == values(result)


class Shifted(torch.nn.Module):
    def __init__(self, by):
        super().__init__()
        self.by = by

    def forward(self, x):
        return density_network(x + self.by, "outputs last")


def test_an_ensemble_of_mixtures():
    x, y = torch.tensor(RNG.normal(size=(40, 2, 3))), torch.tensor(RNG.normal(size=(40, 2)))
    found = values(ran(he.Ensemble(map(Shifted, (0, 1))), x, y, he.Regression(ensemble=True)))
    members = [density_network(x + by, "components last").log_prob(y).exp() for by in (0, 1)]
    assert found["reg/NLL"] == pytest.approx(-(sum(members) / 2).log().mean().item())
    assert found["ens_Variance"] == pytest.approx(0.25)


def test_sampling_inside_a_wrapped_distribution_is_reported():
    result = ran(lambda x: D.Independent(D.Normal(x + torch.randn_like(x), 1), 1), LOC[:, None])
    assert "nondeterministic-model" in codes(result)


def test_a_constant_parameter_stands_for_all():
    task = he.Regression(dist_family="student")
    found = values(ran(lambda x: {"loc": x, "scale": 0.5, "df": 4}, LOC, task=task))
    assert found["reg/NLL"] == pytest.approx(-stats.t.logpdf(Y, 4, LOC, 0.5).mean())


def test_a_target_outside_the_support_makes_nll_infinite():
    gamma = {"concentration": np.full(3, 2.0), "rate": np.ones(3)}
    nll = scored(gamma, [1, -1, 2], he.Regression(dist_family="gamma")).metrics["reg/NLL"]
    assert nll.value is None
    assert nll.reason.startswith("infinite: 1 of 3 samples")


BOTH = {"loc": LOC, "scale": SCALE}


@pytest.mark.parametrize(
    ("options", "predictions", "targets", "message"),
    [
        ({}, with_one(LOC, np.nan), Y, "prediction of sample 17 is NaN"),
        ({}, LOC, with_one(Y, np.inf), "target of sample 17 is inf"),
        ({}, np.ones((40, 40)), Y, r"shape \(40, 40\).*sample 0.*\n.*ensemble=True"),
        ({}, np.ones((40, 2, 3)), np.ones((40, 3, 2)), r"where \(40, 3, 2\) is needed"),
        ({}, [[1.0], [1.0, 2.0]], [1, 2], "sample 1 has values of shape"),
        ({}, LOC, ["high"] * 40, "not real numbers.*'high'"),
        ({}, BOTH, Y, "dist_family is not set"),
        ({"ensemble": True}, LOC, Y, "members"),
        ({"ensemble": True, "dist_estimate": "mode"}, np.ones((40, 2)), Y, "has no mode"),
        ({"dist_family": "normal"}, LOC, Y, "needs loc, scale"),
        ({"dist_family": "normal"}, {"loc": LOC, "std": SCALE}, Y, "have loc, std"),
        ({"dist_family": "normal"}, BOTH | {"df": SCALE}, Y, "have loc, scale, df"),
        ({"dist_family": "normal"}, BOTH | {"scale": np.ones((40, 2))}, Y, "differ in shape"),
        ({"dist_family": "normal"}, BOTH | {"scale": with_one(SCALE, 0)}, Y, "sample 17 is 0"),
        ({"dist_family": "laplace"}, BOTH | {"scale": with_one(SCALE, -1)}, Y, "17.*positive"),
        ({"dist_family": "cauchy"}, BOTH, Y, 'no mean.\nSet dist_estimate="median"'),
        ({"dist_family": "student"}, BOTH | {"df": with_one(SCALE + 2, 1)}, Y, "17.*no mean"),
        (
            {"dist_family": "normal"},
            dict.fromkeys(("loc", "scale", "weights"), np.ones((40, 2))),
            Y,
            "sample 0.*no distribution",
        ),
        ({"dist_family": "beta"}, BOTH, Y, "dist_family='beta' is not valid"),
        ({"ood_criterion": "disagreement"}, LOC, Y, "needs an ensemble"),
    ],
)
def test_bad_input_is_refused(options, predictions, targets, message):
    with pytest.raises(he.InputError, match=message):
        scored(predictions, targets, he.Regression(**options))


@pytest.mark.parametrize(
    ("model", "task", "message"),
    [
        (lambda x: D.LogNormal(x, 1), POINT, "LogNormal, which cannot be scored"),
        (lambda x: D.Laplace(x, 1), NORMAL, "Set dist_family='laplace'"),
        (lambda x: D.Cauchy(x, 1), POINT, "has no mean"),
        (lambda x: x.mean(), POINT, r"where \(13\) is needed"),
    ],
)
def test_a_bad_output_is_refused(model, task, message):
    with pytest.raises(he.InputError, match=message):
        ran(model, LOC, task=task)


def test_logits_are_refused():
    with pytest.raises(he.InputError, match="takes no logits"):
        he.score(POINT, targets=Y, logits=LOC)


def test_ood_needs_a_finite_spread():
    def cauchy(x):
        return D.Cauchy(x, x.abs())

    far = loader(LOC + 50, Y * np.nan)
    with pytest.raises(he.InputError, match="plain values have no variance"):
        ran(lambda x: x, LOC, ood=far)
    with pytest.raises(he.InputError, match='ood_criterion="width"'):
        ran(cauchy, LOC, task=he.Regression(dist_estimate="median"), ood=far)
    with pytest.raises(he.InputError, match="no variance"):  # before the model is called
        ran(None, LOC, task=he.Regression(dist_family="cauchy", dist_estimate="mode"), ood=far)
    task = he.Regression(dist_estimate="median", ood_criterion="width")
    assert values(ran(cauchy, LOC, task=task, ood={"far": far}))["ood/far/AUROC"] == 1


def test_a_run_folder_has_figures_and_a_table_of_the_outputs(tmp_path):
    y = RNG.normal(size=(40, 2))
    predictions = {"loc": y + np.array([0.1, -0.3]), "scale": np.ones_like(y)}
    scored(predictions, y, NORMAL, out=tmp_path / "run")
    drawn = {path.stem for path in (tmp_path / "run").glob("*.png")}
    assert drawn >= {"predicted_vs_true", "residuals", "calibration"}
    with (tmp_path / "run" / "per_output.csv").open(encoding="utf-8-sig") as file:
        assert [float(row["bias"]) for row in csv.DictReader(file)] == pytest.approx([0.1, -0.3])
    assert np.array_equal(he.load(tmp_path / "run").predictions()["loc"], predictions["loc"])


def test_the_worst_samples_come_first():
    mistakes = Run.of(scored(with_one(LOC, 30))).analysis.mistakes()
    assert (mistakes["id"][0], mistakes["predicted"][0]) == (17, pytest.approx(30))


def test_crabnet(real_data, reference):
    table = np.genfromtxt(real_data / "tables/crabnet_test.csv", delimiter=",", skip_header=1)
    found = values(scored({"loc": table[:, 3], "scale": table[:, 4]}, table[:, 2], NORMAL))
    wanted = reference["tables/crabnet_test.csv"]
    assert {key: found[key] for key in wanted} == pytest.approx(wanted, abs=1e-6)


class Strength(torch.nn.Sequential):
    def forward(self, x):
        loc, scale = super().forward(x).unbind(dim=1)
        return D.Normal(35 + 15 * loc, 1 + 10 * scale.sigmoid())


def test_a_trained_regressor_on_concrete(real_data):
    table = np.loadtxt(real_data / "regression/concrete.csv", delimiter=",", skiprows=1)[:, 1:]
    x = torch.tensor(stats.zscore(table[:, :-1])).float()
    y, held_out = torch.tensor(table[:, -1]), np.arange(len(table)) % 4 == 0
    torch.manual_seed(0)
    net = Strength(torch.nn.Linear(8, 32), torch.nn.Tanh(), torch.nn.Linear(32, 2))
    optimiser = torch.optim.Adam(net.parameters(), 0.02)
    for _ in range(300):
        optimiser.zero_grad()
        (-net(x[~held_out]).log_prob(y[~held_out]).mean()).backward()
        optimiser.step()

    result = ran(net, x[held_out], y[held_out], NORMAL, train=loader(x[~held_out], y[~held_out]))
    with torch.no_grad():
        answer, truth = net(x[held_out]), y[held_out].numpy()
    p = stats.norm(answer.loc.double().numpy(), answer.scale.double().numpy())
    wanted = errors(p.mean(), truth) | fit(p.pdf(truth), p.cdf(truth))
    assert values(result) == pytest.approx(wanted | interval(*p.interval(0.9), truth), rel=1e-6)
    assert wanted["reg/R2"] > 0.8
    assert "train-overlap" in codes(result)

    (check,) = ran(net, x, y, NORMAL).checks
    assert check.code == "duplicate-samples"
    assert check.message.startswith(f"{len(x) - len(np.unique(x, axis=0))} of 1,030 inputs repeat")


def test_a_point_model_compares_with_an_ensemble_of_distributions():
    members = {"loc": np.stack([Y + 0.1, Y - 0.2], axis=1), "scale": np.ones((40, 2))}
    task = he.Regression(dist_family="normal", dist_estimate="median", ensemble=True)
    compared = he.compare(scored(LOC), scored(members, task=task)).metrics["reg/MAE"]
    assert compared.difference == pytest.approx(0.05 - np.abs(LOC - Y).mean())
    assert compared.ci[1] < 0


@pytest.mark.parametrize(
    ("evaluator", "key", "least", "option"),
    [
        ("regression", "reg/R2", 0.4, "dist_estimate=median"),
        ("pixel_regression", "reg/d1", 0.9, "pooling=pixel"),
    ],
)
def test_the_embedded_example(cli, evaluator, key, least, option):
    sets = "data.shift.noise=0.5", "data.ood.noise=4"
    run = cli("run", f"evaluator={evaluator}", *sets, "tracking=none", "hydra.run.dir=a")
    assert run.status == 0
    result = he.load("a")
    assert result.metrics[key].value > max(least, result.metrics[f"shift/{key}"].value)
    assert result.metrics["ood/AUROC"].n == 2 * result.metrics[key].n
    assert not result.checks
    assert cli("verify", "a").status == 0
    assert cli("rescore", "a", option, "--out", "b").status == 0
    assert he.load("b").metrics["reg/NLL"].value == pytest.approx(values(result)["reg/NLL"], 1e-2)


class FixedSpread(torch.nn.Module):
    def forward(self, x):
        return {"loc": x, "scale": 0.3}


@pytest.mark.parametrize("criterion", ["width", "variance", "disagreement"])
def test_members_with_one_fixed_spread_detect_nothing(criterion):
    task = he.Regression(dist_family="normal", ensemble=True, ood_criterion=criterion)
    found = values(ran(he.Ensemble([FixedSpread()] * 3), LOC, task=task, ood=loader(30 * LOC, Y)))
    assert found["ood/AUROC"] == 0.5
    assert found["reg/NLL"] == pytest.approx(-stats.norm(LOC, 0.3).logpdf(Y).mean())


def test_members_that_squeeze_a_batch_of_one_keep_their_outputs_apart():
    class Squeezing(torch.nn.Module):
        def forward(self, x):
            return torch.distributions.Normal(x.squeeze(), 0.5)

    x = torch.tensor([[0.0, 5.0], [1.0, 7.0]])
    evaluator = he.Evaluator(he.Regression(ensemble=True))
    result = evaluator.run(he.Ensemble([Squeezing(), Squeezing()]), [(r, r) for r in x.split(1)])
    assert result.metrics["reg/MAE"].value == 0
