import numpy as np
import torch
from contract import oracles, organs
from contract.case import Case
from contract.cases_classification import CRITERIA, entropy, of_probs, softmax
from contract.oracles import under
from scipy import ndimage
from sklearn import metrics

import honesteval as he

VOID = 255
# Small images are kept exactly, but for the single precision of a sketch's scores.
SKETCHED = {"*cal/SmECE": 1e-3}


def draw(seed, shapes, width=3, members=(), labels=(0, 1, 2, VOID), margin=2.5):
    """Class-first logits for label maps of these shapes."""
    rng = np.random.default_rng(seed)
    maps = [rng.choice(labels, shape) for shape in shapes]
    onehot = [np.stack([y == c for c in range(width)]) for y in maps]
    return [margin * h + 1.5 * rng.normal(size=(*members, *h.shape)) for h in onehot], maps


def pixels(outputs, maps, lead=1):
    """A row a pixel, with the members and the classes last."""
    rows = [np.moveaxis(z.reshape(*z.shape[:lead], -1), -1, 0) for z in outputs]
    return np.concatenate(rows), np.concatenate([y.ravel() for y in maps])


def of_labels(predicted, y, classes=None):
    classes = np.union1d(y, predicted) if classes is None else classes
    options = {"labels": classes, "average": "macro", "zero_division": 0}
    return {
        "seg/mIoU": metrics.jaccard_score(y, predicted, **options),
        "seg/mAcc": np.mean([np.mean(predicted[y == c] == c) for c in np.intersect1d(y, classes)]),
        "seg/pixAcc": metrics.accuracy_score(y, predicted),
        "seg/MacroF1": metrics.f1_score(y, predicted, **options),
        "seg/MacroPrecision": metrics.precision_score(y, predicted, **options),
        "seg/MacroRecall": metrics.recall_score(y, predicted, **options),
    }


def of_pixels(p, y):
    p, y = p[y < p.shape[1]], y[y < p.shape[1]]
    found = of_probs(p, y)
    of_samples = ("cls/", "cal/Slope", "cal/Intercept", "cal/PositiveECE")
    return {
        **of_labels(p.argmax(axis=1), y),
        **{f"seg/{name}": found[f"cls/{name}"] for name in ("NLL", "Brier", "Entropy")},
        **{key: value for key, value in found.items() if not key.startswith(of_samples)},
    }


def by_case(outputs, maps, lead=1):
    """Of logits, or of probabilities that come without members."""
    rows = [pixels([z], [y], lead) for z, y in zip(outputs, maps, strict=True) if y.size]
    probs = [softmax(z).mean(axis=1) if lead == 2 else softmax(z) for z, _ in rows]
    width = probs[0].shape[1]
    return organs.dice([p.argmax(axis=1) for p in probs], [y for _, y in rows], range(width), width)


def of_logits(outputs, maps):
    z, y = pixels(outputs, maps)
    return of_pixels(softmax(z), y) | by_case(outputs, maps)


def with_requests(sets):
    z, y = pixels(*sets["test"])
    p, y = softmax(z[y != VOID]), y[y != VOID]
    confidence, correct = p.max(axis=1), p.argmax(axis=1) == y
    best = oracles.risks(correct.astype(float), correct)
    return of_logits(*sets["test"]) | {
        "sc/AUSE": (oracles.risks(confidence, correct) - best).mean(),
        "sc/Risk@90Cov": oracles.risk_at(confidence, correct, 90),
    }


def enlarged(sets):
    outputs, maps = sets["test"]
    options = {"order": 1, "mode": "nearest", "grid_mode": True}
    return of_logits([ndimage.zoom(z, (1, 2, 2), **options) for z in outputs], maps)


def coarse_sets():
    return {"test": (draw(2, [(2, 3)] * 6)[0], draw(3, [(4, 6)] * 6)[1])}


def label_maps(sets):
    predicted, y = (np.concatenate([m.ravel() for m in side]) for side in sets["test"])
    pooled = of_labels(predicted[y != VOID], y[y != VOID], classes=[1, 2, 3])
    return pooled | organs.dice(*sets["test"], classes=[1, 2, 3], n_classes=4)


def map_sets():
    outputs, maps = draw(4, [(5, 5)] * 8)
    return {"test": ([z.argmax(axis=0) for z in outputs], maps)}


def of_members(outputs, maps):
    z, y = pixels(outputs, maps, lead=2)
    pooled = of_pixels(softmax(z).mean(axis=1), y) | oracles.ensemble(softmax(z[y < 3]))
    return pooled | by_case(outputs, maps, lead=2)


def detected(criterion, inside, outside):
    score = CRITERIA[criterion]
    found = oracles.ood(score(inside), score(outside)) | oracles.ensemble(softmax(outside))
    return found | {"Entropy": entropy(softmax(outside).mean(axis=1)).mean()}


def by_label(criterion):
    def oracle(sets):
        z, y = pixels(*sets["test"], lead=2)
        outside = detected(criterion, z[y < 3], z[y == 7])
        return of_members(*sets["test"]) | under("ood/", outside)

    return Case(
        f"ood-labels-{criterion}",
        he.Segmentation(3, ensemble=True, ood_labels=True, ood_criterion=criterion),
        lambda: {"test": draw(5, [(3, 4)] * 6, members=(3,), labels=(0, 1, 2, 7, VOID))},
        oracle,
        tolerances=SKETCHED,
        dtypes=(torch.float16,),
        batch_sizes=(4, 1),
    )


def further_sets(sets):
    (z, y), outside = pixels(*sets["test"], lead=2), pixels(*sets["ood"], lead=2)[0]
    shifted = of_members(*sets["shift"])
    return {
        **of_members(*sets["test"]),
        **under("ood/", detected("msp", z[y < 3], outside)),
        **under("shift/", shifted | {"Entropy": shifted["seg/Entropy"], "severity": 2}),
    }


def as_lists(items):
    return tuple(map(list, zip(*items, strict=True)))


def as_events(items):
    points, labels = zip(*items, strict=True)
    offsets = torch.tensor([len(event) for event in labels]).cumsum(0)
    return {"x": torch.cat(points), "segment": torch.cat(labels), "offset": offsets}


def event_sets():
    outputs, labels = draw(6, [(size,) for size in (9, 3, 0, 30, 1, 14, 14, 14)])
    return {"test": ([z.T for z in outputs], labels)}


def probability_sets():
    outputs, maps = draw(7, [(2, 3, 4)] * 5)
    return {"test": ([np.moveaxis(softmax(np.moveaxis(z, 0, -1)), -1, 0) for z in outputs], maps)}


def one_logit_sets():
    outputs, maps = draw(8, [(4, 5)] * 6, width=2, labels=(0, 1, VOID))
    return {"test": ([z[1:] - z[:1] for z in outputs], maps)}


def with_surfaces(predicted, maps, classes, **options):
    flat, y = (np.concatenate([m.ravel() for m in side]) for side in (predicted, maps))
    pooled = of_labels(flat[y != VOID], y[y != VOID])
    return pooled | organs.of_cases(predicted, maps, classes, **options)


def volume_sets():
    """Each case has its own spacing, and a corner of some is ignored."""
    predicted, maps = organs.scans(0, [(7, 6, 5)] * 4 + [(5, 8, 3)] * 3)
    for labels in maps[::2]:
        labels[:2, :3] = VOID
    spacings = np.random.default_rng(0).uniform(0.4, 3, (7, 3))
    targets = [{"labels": y, "spacing": own} for y, own in zip(maps, spacings, strict=True)]
    return {"test": (predicted, targets)}


def of_volumes(sets):
    predicted, targets = sets["test"]
    maps, spacings = ([target[key] for target in targets] for key in ("labels", "spacing"))
    options = {"spacings": spacings, "tolerance": TOLERANCES, "missed_distance": 9.0}
    return with_surfaces(predicted, maps, range(4), **options)


def as_dict_of_lists(items):
    inputs, targets = as_lists(items)
    return inputs, {key: [target[key] for target in targets] for key in targets[0]}


TOLERANCES = (1.0, 0.0, 2.0, 3.5)
CASES = [
    Case(
        "sizes",
        he.Segmentation(3),
        lambda: {"test": draw(1, [(4, 5)] * 3 + [(6, 3), (3, 3), (2, 7)] * 2)},
        with_requests,
        collate=as_lists,
        options={"metrics": ["sc/AUSE", "sc/Risk@90Cov"]},
        tolerances=SKETCHED,
    ),
    Case("resized", he.Segmentation(3), coarse_sets, enlarged, tolerances=SKETCHED),
    Case(
        "label-maps",
        he.Segmentation(4, absent_classes="zero", exclude_classes=(0,), save="maps"),
        map_sets,
        label_maps,
        dtypes=(),
    ),
    Case(
        "events",
        he.Segmentation(3, save="logits"),
        event_sets,
        lambda sets: of_logits([z.T for z in sets["test"][0]], sets["test"][1]),
        collate=as_events,
        tolerances=SKETCHED,
    ),
    Case(
        "volumes-probs",
        he.Segmentation(3, output="probs"),
        probability_sets,
        lambda sets: of_pixels(*pixels(*sets["test"])) | by_case(*sets["test"]),
        tolerances=SKETCHED,
    ),
    Case(
        "one-logit",
        he.Segmentation(1),
        one_logit_sets,
        lambda sets: of_logits(*sets["test"]),
        tolerances=SKETCHED,
    ),
    Case(
        "ood-and-shift",
        he.Segmentation(3, ensemble=True),
        lambda: {
            name: draw(seed, [(3, 4)] * 5, members=(3,), margin=3 - seed)
            for seed, name in enumerate(["test", "shift", "ood"])
        },
        further_sets,
        run_options={"severity": 2},
        tolerances=SKETCHED,
    ),
    Case(
        "surfaces",
        he.Segmentation(4, surface=True),
        lambda: {"test": organs.scans(1, [(12, 9)] * 8)},
        lambda sets: with_surfaces(*sets["test"], classes=[1, 2, 3]),
        dtypes=(),
    ),
    Case(
        "surfaces-own-spacing",
        he.Segmentation(4, surface=True, background=None, tolerance=TOLERANCES, missed_distance=9),
        volume_sets,
        of_volumes,
        collate=as_dict_of_lists,
        dtypes=(),
    ),
    *map(by_label, ["msp", "energy", "mutual_information"]),
]
