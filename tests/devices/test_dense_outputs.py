"""Large outputs are reduced where they are: little reaches the host, and nothing waits an image."""

from functools import partial

import pytest
import torch
from devices.dense_jobs import depth, label_maps, language_model, segmentation
from devices.stand_in import Traffic, gpu
from helpers import values

import honesteval as he

pytestmark = pytest.mark.usefixtures("no_figures")
SMALL = {"shape": (48, 64)}
JOBS = {
    "logits": partial(segmentation, **SMALL),
    "one-logit": partial(segmentation, classes=1, **SMALL),
    "probs": partial(segmentation, output="probs", **SMALL),
    "ensemble": partial(segmentation, ensemble=True, **SMALL),
    "ood": partial(segmentation, ood_labels=True, ood_criterion="energy", **SMALL),
    "subsampled": partial(segmentation, metric_subsampling_rate=0.5, **SMALL),
    "many-classes": partial(segmentation, classes=70, **SMALL),
    "label-maps": partial(label_maps, **SMALL),
    "depth": partial(depth, min_depth=2.0, **SMALL),
    "tokens": language_model,
}


@pytest.mark.parametrize("kind", ["cuda", "mps"])
@pytest.mark.parametrize("name", JOBS)
def test_the_values_are_the_cpus_and_no_image_is_waited_for(name, kind):
    job, waits = JOBS[name](4), []
    expected = job.run("cpu", 3, intervals=False)
    for part in (JOBS[name](1), JOBS[name](1), job):  # the first sends the constants
        with gpu(kind, traffic := Traffic()) as device:
            found = part.run(device, 4, intervals=False, checks=False)
        waits.append(traffic.waits)
    assert waits[1] == waits[2] > 0 or (name, kind) == ("ensemble", "mps")
    tolerance = 1e-12 if kind == "cuda" else 1e-6
    assert values(found) == pytest.approx(values(expected), rel=tolerance, abs=tolerance)
    if expected.confusion is not None:
        assert (found.confusion == expected.confusion).all()


@pytest.mark.parametrize("make", [segmentation, label_maps, depth, language_model])
def test_a_fiftieth_of_the_output_reaches_the_host_at_most(make):
    job = make(2)
    traffic = job.traffic("cuda", 2, intervals=False, checks=False)  # theirs is a fixed amount
    assert 0 < traffic.bytes_to_host <= 0.02 * job.full_size


def test_confident_members_that_disagree_do_not_tie_on_mps():
    logits = torch.tensor([[25.0, 0], [0, 30.0]]).view(1, 2, 2, 1, 1).repeat(1, 1, 1, 3, 3)
    meter = he.Accumulator(he.Segmentation(2, ensemble=True), intervals=False)
    with gpu("mps") as device:
        meter.update(logits.to(device), torch.ones(1, 3, 3, dtype=torch.long))
    assert meter.compute().metrics["seg/pixAcc"].value == 1


@pytest.mark.parametrize("name", ["logits", "label-maps", "depth"])
@pytest.mark.parametrize("first_on_gpu", [False, True])
def test_the_outputs_of_a_batch_may_be_on_different_devices(name, first_on_gpu):
    job = JOBS[name](2)
    meter = he.Accumulator(job.task, intervals=False)
    with gpu() as device:
        places = (device, "cpu") if first_on_gpu else ("cpu", device)
        meter.update(
            [own.to(place) for own, place in zip(job.outputs, places, strict=True)],
            list(job.targets),
        )
    assert values(meter.compute()).items() <= values(job.run("cpu", 2, intervals=False)).items()


def test_labels_that_are_on_the_device_come_back_narrow():
    job = segmentation(2)
    meter = he.Accumulator(job.task, intervals=False)
    with gpu("cuda", traffic := Traffic()) as device:
        meter.update(job.outputs.to(device), job.targets.to(device))
    assert job.targets.numel() < traffic.bytes_to_host <= 0.02 * job.full_size
    expected = job.run("cpu", 2, intervals=False)
    assert (meter.compute().confusion == expected.confusion).all()


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("logits", torch.nan, "sample 1 holds NaN"),
        ("ensemble", torch.inf, "sample 1 holds"),
        ("subsampled", torch.nan, "sample 1 holds NaN"),
        ("probs", 5.0, "of sample 1 are no distribution"),
        ("label-maps", 19, "prediction 19 at sample 1"),
        ("depth", torch.nan, "of sample 1 is NaN"),
    ],
)
def test_a_bad_output_on_the_device_is_refused_by_name(name, value, message):
    job = JOBS[name](2)
    job.outputs[1, ..., 5, 5] = value
    with gpu("mps") as device, pytest.raises(he.InputError, match=message):
        job.run(device, 2)
