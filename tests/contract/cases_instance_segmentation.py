from itertools import permutations

import numpy as np
import torch
from contract.case import Case
from contract.oracles import under
from sklearn import metrics

import honesteval as he

CLASSES, IDS = 3, 5


def draw(seed, shapes, noise=0.25):
    """Ids with gaps and negative ones; the prediction renumbers them and spoils some points."""
    rng, outputs, targets = np.random.default_rng(seed), [], []
    for shape in shapes:
        true = rng.choice(rng.choice(np.arange(-1, IDS), 4), shape)
        renumbered = np.concatenate([[0], 1 + rng.permutation(IDS - 1), [-1]])
        spoilt = rng.random(shape) < noise
        predicted = np.where(spoilt, rng.integers(-1, IDS, shape), renumbered[true])
        classes, energy = rng.integers(CLASSES, size=IDS), rng.normal(size=IDS)
        back = np.argsort(renumbered[:IDS])
        guessed = np.where(rng.random(IDS) < 0.3, rng.integers(CLASSES, size=IDS), classes[back])
        targets.append({"instance": true, "classes": classes, "values": {"energy": energy}})
        measured = {"energy": energy[back] + rng.normal(size=IDS)}
        outputs.append({"instance": predicted, "classes": guessed, "values": measured})
    return outputs, targets


def ids_only(sides):
    return tuple([sample["instance"] for sample in side] for side in sides)


def instances_in(ids):
    return [i for i in np.unique(ids) if i > 0]


def matches(true, predicted, threshold, allowed=lambda t, p: True):
    """(true id, predicted id, IoU) of the best of all one-to-one assignments."""
    own, others = instances_in(true), instances_in(predicted)
    iou = {
        (t, p): ((true == t) & (predicted == p)).sum() / ((true == t) | (predicted == p)).sum()
        for t in own
        for p in others
        if allowed(t, p)
    }
    assignments = (
        [
            (*pair, iou[pair])
            for pair in zip(own, order, strict=False)
            if iou.get(pair, 0) > threshold
        ]
        for order in permutations(others + [None] * (len(own) - len(others)))
    )
    return max(assignments, key=lambda found: (len(found), sum(match[2] for match in found)))


def qualities(ious, n_true, n_predicted):
    tp = len(ious)
    rq = tp / (tp + (n_predicted - tp) / 2 + (n_true - tp) / 2)
    sq = np.mean(ious) if ious else 0
    return {"PQ": sq * rq, "SQ": sq, "RQ": rq}


def of_ids(outputs, targets, threshold=0.5):
    pairs = list(zip(targets, outputs, strict=True))
    ious = [match[2] for t, p in pairs for match in matches(t, p, threshold)]
    n_true, n_predicted = (sum(len(instances_in(m)) for m in side) for side in (targets, outputs))
    precision, recall = len(ious) / n_predicted, len(ious) / n_true
    rand = [
        metrics.adjusted_rand_score(t[t > 0], np.maximum(p[t > 0], 0))
        for t, p in pairs
        if (t > 0).any()
    ]
    found = {"Precision": precision, "Recall": recall, "F1": 2 / (1 / precision + 1 / recall)}
    return under("ins/", qualities(ious, n_true, n_predicted) | found | {"ARI": np.mean(rand)})


def of_class(c, outputs, targets):
    def only(sample):
        ids = sample["instance"]
        return np.where((ids > 0) & (sample["classes"][ids] == c), ids, 0)

    true, predicted = list(map(only, targets)), list(map(only, outputs))
    ious = [m[2] for t, p in zip(true, predicted, strict=True) for m in matches(t, p, 0.5)]
    return qualities(ious, *(sum(len(instances_in(m)) for m in side) for side in (true, predicted)))


def of_attributes(sets):
    outputs, targets = sets["test"]
    classes, errors = [], []
    for true, predicted in zip(targets, outputs, strict=True):
        for t, p, _ in matches(true["instance"], predicted["instance"], 0.5):
            classes.append((true["classes"][t], predicted["classes"][p]))
            errors.append(predicted["values"]["energy"][p] - true["values"]["energy"][t])
    by_class = [of_class(c, outputs, targets) for c in range(CLASSES)]
    found = {
        **{f"Macro{name}": np.mean([own[name] for own in by_class]) for name in by_class[0]},
        **{f"PQ/{c}": own["PQ"] for c, own in enumerate(by_class)},
        "ClassMacroF1": metrics.f1_score(*np.transpose(classes), average="macro"),
        "ClassAcc": metrics.accuracy_score(*np.transpose(classes)),
        "MAE/energy": np.abs(errors).mean(),
        "RMSE/energy": np.sqrt(np.square(errors).mean()),
    }
    return of_ids(*ids_only(sets["test"])) | under("ins/", found)


def as_events(items):
    predicted, true = zip(*items, strict=True)
    offsets = torch.tensor([0, *map(len, true)]).cumsum(0)
    return {"x": torch.cat(predicted), "instance": torch.cat(true), "offset": offsets}


def shifted(sets):
    return of_ids(*sets["test"], 0.1) | under("shift/", of_ids(*sets["shift"], 0.1))


CASES = [
    Case(
        "classes-and-values",
        he.InstanceSegmentation(n_classes=CLASSES),
        lambda: {"test": draw(0, [(5, 6)] * 15)},
        of_attributes,
        options={"step": lambda model, batch: batch},
    ),
    Case(
        "events-low-threshold",
        he.InstanceSegmentation(iou_threshold=0.1, save="maps"),
        lambda: {
            name: ids_only(draw(1, [(size,) for size in (0, 20, 7, 1, 33, 12, 12, 12, 25)], noise))
            for name, noise in {"test": 0.4, "shift": 0.8}.items()
        },
        shifted,
        collate=as_events,
        dtypes=(),
    ),
]
