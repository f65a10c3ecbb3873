"""Tasks whose outputs are large, with a model that hands out ready ones on the stand-in."""

from collections.abc import Callable
from dataclasses import dataclass

import pytest
import torch
from devices.stand_in import Traffic, gpu

import honesteval as he


def as_on(kind, task_name, values):
    """What equals the CPU's values: on MPS, pixels are measured in float32."""
    if kind == "mps" and task_name in ("segmentation", "pixel_regression"):
        return {
            key: None if value is None else pytest.approx(value, rel=1e-6, abs=1e-6)
            for key, value in values.items()
        }
    return values


@dataclass
class Job:
    task: object
    outputs: torch.Tensor
    targets: torch.Tensor
    full_size: int  # bytes of the outputs, at the size of their targets
    answer: Callable = lambda outputs: outputs

    def run(self, device, batch_size, **options):
        outputs = self.outputs.to(device, non_blocking=True)
        batches = [
            (rows, self.targets[rows]) for rows in torch.arange(len(outputs)).split(batch_size)
        ]

        def model(rows):
            return self.answer(outputs[int(rows[0]) : int(rows[-1]) + 1])

        return he.Evaluator(self.task, **options).run(model, batches)

    def traffic(self, kind, batch_size, **options):
        with gpu(kind, traffic := Traffic()) as device:
            self.run(device, batch_size, **options)
        return traffic


def segmentation(n, shape=(256, 384), stride=2, classes=19, **options):
    torch.manual_seed(0)
    members = (3,) if options.get("ensemble") else ()
    logits = 3 * torch.randn(n, *members, classes, shape[0] // stride, shape[1] // stride)
    outputs = logits.softmax(-3) if options.get("output") == "probs" else logits
    labels = torch.randint(max(classes, 2) + options.get("ood_labels", 0), (n, *shape))
    labels[:, 0] = 255
    task = he.Segmentation(max(classes, 2), **options)
    return Job(task, outputs, labels, outputs.nbytes * stride**2)


def label_maps(n, shape=(256, 384)):
    torch.manual_seed(0)
    predicted, labels = torch.randint(19, (2, n, *shape))
    return Job(he.Segmentation(19), predicted, labels, predicted.nbytes)


def depth(n, shape=(480, 640), stride=2, **options):
    torch.manual_seed(0)
    outputs = 1 + 9 * torch.rand(n, shape[0] // stride, shape[1] // stride)
    targets = 10 * torch.rand(n, *shape) - 1
    task = he.PixelRegression(resize=True, **options)
    return Job(task, outputs, targets, outputs.nbytes * stride**2)


def normal_depth(n):
    def answer(outputs):
        return {"loc": outputs, "scale": outputs / 10}

    job = depth(n, stride=1, dist_family="normal")
    return Job(job.task, job.outputs, job.targets, 2 * job.full_size, answer)


def language_model(n, length=64, vocabulary=2000):
    torch.manual_seed(0)
    logits, labels = torch.randn(n, length, vocabulary), torch.randint(vocabulary, (n, length))
    return Job(he.LanguageModel(), logits, labels, logits.nbytes)
