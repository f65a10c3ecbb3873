import numpy as np
from contract.case import Case

import honesteval as he


def sets():
    """Samples differ in when they are shown; some change their label, and some have none."""
    rng = np.random.default_rng(0)
    classes = rng.integers(3, size=(40, 1))
    labels = np.where(rng.random((40, 4)) < 0.5, classes, -1)
    labels[::7, 3] = 2
    logits = 1.5 * np.eye(3)[classes] + rng.normal(size=(40, 4, 3))
    return {"test": (logits.round(), labels)}


def oracle(sets):
    hits, while_shown, at_offset = [], [], []
    for logits, labels in zip(*sets["test"], strict=True):
        if shown := [step for step, label in enumerate(labels) if label >= 0]:
            right = [list(row).index(max(row)) == labels[shown[0]] for row in logits]
            hits.append(right)
            while_shown.append(np.mean([right[step] for step in shown]))
            at_offset.append(right[shown[-1]])
    curve = np.mean(hits, axis=0)
    return {
        "time/StimulusAcc": np.mean(while_shown),
        "time/OffsetAcc": np.mean(at_offset),
        "time/FinalAcc": curve[-1],
        **{f"time/Acc/t{step}": value for step, value in enumerate(curve)},
    }


CASES = [Case("steps", he.Temporal(3), sets, oracle)]
