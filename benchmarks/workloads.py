"""What targets.py and speed.py time. `python workloads.py NAME [SIZE ...]` prints one JSON line.

Each library gets the same ready logits, in batches of 256, from a model that gives them back.
"""

import json
import statistics
import sys
import tempfile
import time

import numpy as np
import torch
from timing import peak_bytes

BATCH = 256
MODEL = torch.nn.Identity()


def ready_logits(n, classes):
    """Right about four times in five."""
    generator = np.random.default_rng(0)
    labels = generator.integers(classes, size=n)
    logits = generator.standard_normal((n, classes), dtype=np.float32)
    logits[np.arange(n), labels] += 1.5 + np.sqrt(np.log(classes))
    return torch.from_numpy(logits * 2), torch.from_numpy(labels)


def batches(logits, labels):
    return list(zip(logits.split(BATCH), labels.split(BATCH), strict=True))


def read_once(logits, labels):
    loader = batches(logits, labels)
    return lambda: {"largest": max(float(x.numpy().max()) for x, _ in loader)}


def evaluate(logits, labels):
    import honesteval as he

    loader = batches(logits, labels)

    def run():
        found = he.evaluate(MODEL, loader, logits.shape[1])
        return counts(found["accuracy"], found["macro_f1"], found["confusion"])

    return run


def counts(accuracy, macro_f1, confusion):
    return {
        "cls/Acc": float(accuracy),
        "cls/MacroF1": float(macro_f1),
        "hits": int(confusion.trace()),
    }


def scikit_learn(logits, labels):
    from sklearn import metrics

    loader, every = batches(logits, labels), np.arange(logits.shape[1])

    def run():
        true = torch.cat([y for _, y in loader]).numpy()
        predicted = torch.cat([MODEL(x).argmax(1) for x, _ in loader]).numpy()
        return counts(
            metrics.accuracy_score(true, predicted),
            metrics.f1_score(true, predicted, labels=every, average="macro", zero_division=0),
            metrics.confusion_matrix(true, predicted, labels=every),
        )

    return run


def streamed(logits, labels, make, update=lambda metric, x, y: metric.update(x, y)):
    loader = batches(logits, labels)

    def run():
        metrics = make(logits.shape[1])
        for x, y in loader:
            for metric in metrics:
                update(metric, MODEL(x), y)
        return counts(*(metric.compute() for metric in metrics))

    return run


def torchmetrics(logits, labels):
    from torchmetrics import classification as m

    def make(c):
        return (
            m.MulticlassAccuracy(c, average="micro"),
            m.MulticlassF1Score(c),
            m.MulticlassConfusionMatrix(c),
        )

    return streamed(logits, labels, make)


def torcheval(logits, labels):
    from torcheval import metrics as m

    def make(c):
        f1 = m.MulticlassF1Score(num_classes=c, average="macro")
        return m.MulticlassAccuracy(), f1, m.MulticlassConfusionMatrix(c)

    return streamed(logits, labels, make)


def ignite(logits, labels):
    """From its confusion matrix alone, which is its quickest way to all three."""
    from ignite.metrics import ConfusionMatrix

    loader = batches(logits, labels)

    def run():
        metric = ConfusionMatrix(logits.shape[1])
        for x, y in loader:
            metric.update((MODEL(x), y))
        matrix = metric.compute()
        f1 = 2 * matrix.diag() / (matrix.sum(0) + matrix.sum(1)).clamp(min=1)
        return counts(matrix.trace() / matrix.sum(), f1.mean(), matrix)

    return run


def values(result):
    return {key: score.value for key, score in result.metrics.items()}


def score_without_intervals(logits, labels):
    import honesteval as he

    task = he.Classification(logits.shape[1])
    return lambda: values(he.score(task, targets=labels, logits=logits, intervals=False))


def evaluator(logits, labels, **options):
    """Also hashes every input, and runs the checks."""
    import honesteval as he

    own = he.Evaluator(he.Classification(logits.shape[1]), **options)
    loader = batches(logits, labels)
    return lambda: values(own.run(MODEL, loader))


def evaluator_without_intervals(logits, labels):
    return evaluator(logits, labels, intervals=False)


def torch_uncertainty(logits, labels):
    """Its routine, as its users run it."""
    from lightning import Trainer
    from torch_uncertainty.routines import ClassificationRoutine

    loader = torch.utils.data.DataLoader(batches(logits, labels), batch_size=None)
    quiet = dict.fromkeys(("logger", "enable_progress_bar", "enable_model_summary"), False)
    trainer = Trainer(accelerator="cpu", default_root_dir=tempfile.gettempdir(), **quiet)

    def run():
        found = trainer.test(ClassificationRoutine(MODEL, logits.shape[1]), loader, verbose=False)
        return {key.removeprefix("test/"): value for key, value in found[0].items()}

    return run


def torch_uncertainty_metrics(logits, labels):
    """The routine's collection of metrics alone: no Lightning, and no entropy."""
    from torch_uncertainty.routines import ClassificationRoutine

    loader = batches(logits, labels)

    def run():
        metrics = ClassificationRoutine(MODEL, logits.shape[1]).test_cls_metrics
        for x, y in loader:
            metrics.update(MODEL(x).softmax(1), y)
        return {key.removeprefix("test/"): float(v) for key, v in metrics.compute().items()}

    return run


def timed(names, n, classes):
    """Each is warmed up on a few batches, and then run up to five times, for two seconds."""
    logits, labels = ready_logits(n, classes)
    runs = {}
    for name in names.split(","):
        globals()[name](logits[: 8 * BATCH], labels[: 8 * BATCH])()
        run, seconds = globals()[name](logits, labels), []
        while len(seconds) < 5 and sum(seconds) < 2:
            start = time.perf_counter()
            found = run()
            seconds.append(time.perf_counter() - start)
        runs[name] = {"seconds": statistics.median(seconds), "values": found}
    return runs


def score_with_defaults(n, classes):
    """The peak is the whole process's, with torch and the logits."""
    import honesteval as he

    task, (logits, labels) = he.Classification(classes), ready_logits(n, classes)
    he.score(task, targets=labels[:5000], logits=logits[:5000])
    start = time.perf_counter()
    he.score(task, targets=labels, logits=logits)
    return {"seconds": time.perf_counter() - start, "bytes": peak_bytes()}


def saved_to_disk(n, classes):
    import honesteval as he

    pool = batches(*ready_logits(20 * BATCH, classes))

    def stream(size):
        for turn, start in enumerate(range(0, size, BATCH)):
            x, y = pool[turn % len(pool)]
            yield (x + turn / 1024)[: size - start], y[: size - start]

    own = he.Evaluator(he.Classification(classes))
    with tempfile.TemporaryDirectory() as folder:
        own.run(MODEL, stream(20 * BATCH), out=f"{folder}/warm")
        start = time.perf_counter()
        own.run(MODEL, stream(n), out=f"{folder}/run")
        seconds = time.perf_counter() - start
    return {"seconds": seconds, "bytes": peak_bytes()}


def resnet(n, batch_size):
    """A bare loop, and a whole run, from the first call in a process that has imported torch."""
    import transformers

    import honesteval as he

    class Pictures(torch.utils.data.Dataset):
        def __len__(self):
            return n

        def __getitem__(self, index):
            generator = torch.Generator().manual_seed(index)
            return torch.rand(3, 224, 224, generator=generator), index % 1000

    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    loader = torch.utils.data.DataLoader(Pictures(), batch_size)
    inside = []  # the time in forward passes tells a slower machine from a slower library
    model.register_forward_pre_hook(lambda *_: inside.append(-time.perf_counter()))
    model.register_forward_hook(lambda *_: inside.append(time.perf_counter()))
    passes = 2 * len(loader)

    start = time.perf_counter()
    with torch.no_grad():
        for pictures, _ in loader:
            model(pictures)
    bare = time.perf_counter() - start
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        he.Evaluator(he.Classification(1000)).run(model, loader, out=folder)
        whole = time.perf_counter() - start
    added = (whole - sum(inside[passes : 2 * passes])) - (bare - sum(inside[:passes]))
    return {"bare": bare, "seconds": whole, "added": added}


if __name__ == "__main__":
    name, sizes = sys.argv[1], map(int, sys.argv[2:])
    whole = {"saved_to_disk": saved_to_disk, "score": score_with_defaults, "resnet": resnet}
    print(json.dumps(whole[name](*sizes) if name in whole else timed(name, *sizes)))
