import numpy as np
from contract.case import Case

import honesteval as he


def sets():
    """An input holds the reconstruction of 6 tokens and, in its last column, their mask."""
    rng = np.random.default_rng(0)
    targets = rng.normal(size=(20, 6, 4))
    masks = rng.random((20, 6, 1)) < np.linspace(0, 0.9, 20)[:, None, None]
    return {"test": (np.dstack([targets + rng.normal(size=targets.shape), masks]), targets)}


def with_mask(x):
    return x[..., :-1], x[..., -1]


def errors(sets):
    x, targets = sets["test"]
    hidden = x[..., -1] == 1
    return (x[..., :-1] - targets)[hidden], hidden.mean()


def oracle(power):
    def values(sets):
        error, ratio = errors(sets)
        return {"rec/Loss": np.mean(np.abs(error) ** power), "rec/MaskRatio": ratio}

    return values


def own_losses(model, batch):
    (answer, mask), target = model(batch[0].double()), batch[1]
    error = (answer - target)[mask == 1]
    losses = {"square": error.square().mean(), "over": error[error > 0].mean()}
    counts = {"square": error.numel(), "over": (error > 0).sum()}
    return {"losses": losses, "counts": counts, "mask": mask}, None


def named(sets):
    error, ratio = errors(sets)
    losses = {"rec/square": np.mean(error**2), "rec/over": error[error > 0].mean()}
    return {**losses, "rec/Loss": sum(losses.values()), "rec/MaskRatio": ratio}


CASES = [
    Case("mse", he.Reconstruction(), sets, oracle(2), lambda: with_mask),
    Case("mae", he.Reconstruction(loss="mae", batched=True), sets, oracle(1), lambda: with_mask),
    Case(
        "named", he.Reconstruction(), sets, named, lambda: with_mask, options={"step": own_losses}
    ),
]
