from dataclasses import replace

import numpy as np
import pytest
import torch
from contract.cases_pixel_regression import depth_errors
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from torch import distributions as D
from torch.utils.data import DataLoader

import honesteval as he
from honesteval.core.arrays import size_in_bytes
from honesteval.core.batches import OneByOne
from honesteval.runs.plan import Plan
from honesteval.runs.run import Run

RNG = np.random.default_rng(0)
T = RNG.uniform(1, 10, (5, 4, 6))
Q = T * np.exp(0.2 * RNG.normal(size=T.shape))


def scored(predictions, targets=T, **options):
    task = he.PixelRegression(**options)
    return he.score(task, targets=targets, predictions=predictions, intervals=False)


def ran(model, x=Q, t=T, batch_size=2, collate=None, sets=None, **options):
    loader = DataLoader(list(zip(x, t, strict=True)), batch_size, collate_fn=collate)
    evaluator = he.Evaluator(he.PixelRegression(**options), intervals=False)
    return evaluator.run(model, loader, **sets or {})


def values(result):
    return {key: s.value for key, s in result.metrics.items() if not key.startswith("cplx/")}


def with_one(array, value):
    changed = array.copy()
    changed[3, 1, 2] = value
    return changed


def rescored(result, **options):
    task = replace(he.PixelRegression(), **options)
    panel = Plan.of(task).analyse(Run.of(result).predictions).panels[0]
    return {metric.key: metric.reduce(panel.rows.observed)[0] for metric in panel.metrics}


@pytest.mark.parametrize("batch_size", [1, 2, 3])
@pytest.mark.parametrize(
    ("pooling", "wanted"), [("image", (1, 0.25, 0.5)), ("pixel", (0.8**0.5, 0.1, 0.8))]
)
def test_pooling_and_an_image_without_depth(pooling, wanted, batch_size):
    targets = np.array([[2, 2, 2, 2], [4, 0, 0, 0], [0, 0, 0, 0]]).reshape(3, 2, 2)
    predictions = np.array([[2, 2, 2, 2], [6, 1, 1, 1], [1, 1, 1, 1]]).reshape(3, 2, 2)
    result = ran(lambda x: x, predictions, targets, batch_size, pooling=pooling)
    found = values(result)
    assert (found["reg/RMSE"], found["reg/AbsRel"], found["reg/d1"]) == pytest.approx(wanted)
    assert (found["reg/SkippedImages"], found["reg/MaskedPixels"]) == (1, 7)
    assert result.metrics["reg/RMSE"].n == 2


def test_motorcycle(real_data, reference):
    maps = np.load(real_data / "dense/motorcycle.npz")
    found = values(scored([maps["prediction"]], [maps["target"]]))
    wanted = reference["dense/motorcycle.npz"]
    assert {key: found[key] for key in wanted} == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize("model", [lambda x: x[:, None], lambda x: {"out": x}, torch.squeeze])
@pytest.mark.parametrize("targets", [T, T[:, None]])
def test_axes_of_one_are_aligned(model, targets):
    assert values(ran(model, t=targets)) == values(scored(Q))


def test_images_of_different_sizes():
    targets, predictions = ([m[i, : i + 1, i:] for i in range(4)] for m in (T, Q))
    pixels = (np.concatenate([m.ravel() for m in maps]) for maps in (predictions, targets))
    parameters = {"loc": predictions, "scale": predictions}
    found = values(scored(parameters, targets, pooling="pixel", dist_family="normal"))
    wanted = depth_errors(*pixels)
    assert {key: found[key] for key in wanted} == pytest.approx(wanted)

    def model(images):
        return [D.Normal(image, image) for image in images]

    def collate(items):
        return [x for x, _ in items], [t for _, t in items]

    assert values(ran(model, predictions, targets, collate=collate, pooling="pixel")) == found
    options = {"collate": collate, "pooling": "pixel", "dist_family": "normal"}
    assert values(ran(lambda x: {"loc": x, "scale": x}, predictions, targets, **options)) == found


def test_distributions_for_pictures_run_one_by_one():
    def model(x):
        return D.Normal(torch.stack([x - 0.5, x + 0.5], dim=1), 1)

    def collate(items):
        return OneByOne(torch.tensor(x) for x, _ in items), [t for _, t in items]

    targets = [T[i, : i + 2] for i in range(3)]
    found = values(ran(model, targets, targets, collate=collate, ensemble=True))
    assert (found["reg/NLL"], found["ens_Variance"]) == pytest.approx(
        (-stats.norm.logpdf(0.5), 0.25)
    )


@given(factor=st.floats(1e-3, 1e3), pooling=st.sampled_from(["image", "pixel"]))
def test_silog_ignores_the_scale(factor, pooling):
    assert values(scored(factor * T, pooling=pooling))["reg/SILog"] == pytest.approx(0, abs=1e-9)


def test_a_ratio_of_exactly_1_25_is_outside():
    found = values(scored(np.full((1, 2, 2), 5.0), np.full((1, 2, 2), 4.0)))
    assert (found["reg/d1"], found["reg/d2"]) == (0, 1)


def test_nothing_is_asked_of_a_masked_pixel():
    targets = with_one(T, 0)
    wanted = values(scored({"loc": Q, "scale": Q}, targets, dist_family="normal"))
    holed = {"loc": with_one(Q, np.nan), "scale": with_one(Q, -1)}
    assert values(scored(holed, targets, dist_family="normal")) == wanted


def test_min_depth_clamps_and_counts():
    found = values(scored(with_one(T, -2), min_depth=0.5))
    assert found["reg/MAE"] == pytest.approx((T[3, 1, 2] - 0.5) / T.size)
    assert found["reg/ClampedPixels"] == 1


def test_resizing_is_bilinear_and_on_request():
    small = torch.tensor(Q[:, ::2, ::2])
    large = torch.nn.functional.interpolate(small[:, None], (4, 6), mode="bilinear")
    assert values(scored(small, resize=True)) == pytest.approx(values(scored(large)))
    with pytest.raises(he.InputError, match=r"sample 0 has shape \(2, 3\).*\nSet resize=True"):
        scored(small)


@pytest.mark.parametrize("save", ["summary", "maps"])
def test_a_mixture_for_each_pixel(save, tmp_path):
    def model(x):
        shares = D.Categorical(torch.tensor([0.2, 0.8]).double())
        return D.MixtureSameFamily(shares, D.Normal(torch.stack([x, 1.5 * x], dim=-1), 1))

    result = ran(model, save=save, dist_estimate="mode", sets={"out": tmp_path / "run"})
    density = 0.2 * stats.norm.pdf(T, Q) + 0.8 * stats.norm.pdf(T, 1.5 * Q)
    assert values(result)["reg/NLL"] == pytest.approx(-np.log(density).mean())
    assert {"worst_images", "calibration"} <= {p.stem for p in result.path.glob("*.png")}
    assert ("weights" in he.load(result.path).predictions()) == (save == "maps")


@pytest.mark.parametrize(
    ("predictions", "targets", "options", "message"),
    [
        (with_one(Q, np.nan), T, {}, "sample 3 is NaN on a valid pixel"),
        (with_one(Q, np.nan), T, {"min_depth": 0.1}, "sample 3 is NaN"),
        (with_one(Q, 0), T, {}, "sample 3 is 0 on a valid pixel.*\nSet min_depth"),
        ({"loc": Q, "scale": with_one(Q, 0)}, T, {"dist_family": "normal"}, "scale of sample 3"),
        (
            {"loc": Q[:, :2], "scale": with_one(Q, -1e-3)[:, :2]},
            T,
            {"dist_family": "normal", "resize": True},
            "scale of sample 3",
        ),
        (np.stack([Q, Q], axis=1), T, {"resize": True}, "sample 0.*\n.*ensemble=True"),
        (Q, T, {"ensemble": True}, "for each member"),
        (Q[:, :1], T, {"resize": True}, r"sample 0 has shape \(1, 6\)"),
        (Q.transpose(0, 2, 1), T, {"resize": True}, "axes in the target's order"),
        (Q, T, {"max_depth": 0.5}, "no image of the test set has a valid pixel"),
        (Q, T, {"min_depth": 5, "max_depth": 2}, "not below max_depth"),
    ],
)
def test_bad_input_is_refused(predictions, targets, options, message):
    with pytest.raises(he.InputError, match=message):
        scored(predictions, targets, **options)


@pytest.mark.parametrize(("predictions", "fires"), [(Q, False), (T * 0 + T.mean(), True)])
def test_no_better_than_the_mean(predictions, fires):
    codes = [check.code for check in scored(predictions).checks]
    assert codes == ["no-better-than-baseline"] * fires


def test_the_ood_score_does_not_see_the_mask():
    same = DataLoader(list(zip(Q, T, strict=True)), 2)
    result = ran(lambda x: D.Normal(x, x), t=T * (T < 4), sets={"ood": same})
    assert values(result)["ood/AUROC"] == 0.5


def test_a_summary_answers_for_another_pooling_and_for_no_other_range():
    summary, maps = scored(Q), scored(Q, save="maps")
    assert rescored(summary, pooling="pixel") == pytest.approx(depth_errors(Q, T))
    with pytest.raises(he.InputError, match=r"cannot answer for max_depth=5.0.\n.*save=maps"):
        rescored(summary, max_depth=5)
    wanted = depth_errors(Q[T <= 5], T[T <= 5])
    assert rescored(maps, max_depth=5, pooling="pixel") == pytest.approx(wanted)
    assert summary.provenance["data"]["fingerprint"] == maps.provenance["data"]["fingerprint"]


def test_what_is_kept_of_an_image_does_not_grow_with_its_pixels():
    small, large = (
        size_in_bytes(scored(np.ones((1, side, side)), np.ones((1, side, side))).predictions())
        for side in (96, 960)
    )
    assert small == large < 20_000


def test_intervals_resample_images():
    bias = RNG.uniform(1, 2, (30, 1, 1))
    low, high = (
        he.score(he.PixelRegression(pooling="pixel"), targets=t, predictions=bias * t)
        for t in (np.ones((30, 1, 2)), np.ones((30, 20, 20)))
    )
    assert low.metrics["reg/MAE"].ci == pytest.approx(high.metrics["reg/MAE"].ci)
    assert np.ptp(high.metrics["reg/MAE"].ci) > 0.1


@pytest.mark.filterwarnings("error:the batch has a mask")
def test_a_mask_that_was_not_applied_is_warned_of():
    depth = torch.arange(1.0, 33).reshape(2, 4, 4)
    evaluator, mask = he.Evaluator(he.PixelRegression()), depth > 5
    evaluator.run(torch.nn.Identity(), [{"image": depth, "depth": depth * mask, "mask": mask}])
    with pytest.warns(he.EvaluationWarning, match="was not applied"):
        evaluator.run(torch.nn.Identity(), [{"image": depth, "depth": depth, "mask": mask}])
