"""The baseline that both regression tasks are held to."""

from honesteval.core.score import Check


def no_better_than_mean(r2: float, squared: float, variance: float, elements: str) -> list[Check]:
    """`variance` is the squared error of always answering the mean target."""
    message = (
        f"over all {elements} R2 is {r2:.4f}: the RMSE is {squared**0.5:.4g}, and always answering "
        f"the mean target would give {variance**0.5:.4g}. Check the checkpoint and the "
        "preprocessing, and that predictions and targets are in the same unit."
    )
    return [Check("no-better-than-baseline", message)] if r2 < 1e-9 else []
