from dataclasses import dataclass

import numpy as np

from honesteval import extend


@dataclass(frozen=True)
class Angles(extend.Task):
    """Directions in degrees, where 359 is close to 1."""

    name = "angles"
    lead = ("angle/Within", "angle/MAE")
    check_codes = ("radians",)
    rescorable = ("tolerance",)

    tolerance: float = 15.0

    def read(self, output, target, batch):
        fields = {"predictions": batch.prediction(output), "targets": target}
        return {name: self._degrees(values, batch) for name, values in fields.items()}

    def _degrees(self, values, batch):
        degrees = extend.to_numpy(values).astype(np.float64)
        if degrees.size != len(batch.ids):
            raise extend.InputError(f"got the shape {degrees.shape}.\nGive one angle a sample.")
        extend.refuse(~np.isfinite(degrees), batch.ids, lambda _, name: f"{name} has no angle.")
        return degrees.ravel()

    def measure(self, fields, sets):
        turn = (fields["predictions"] - fields["targets"] + 180) % 360 - 180
        return {"off": abs(turn), "targets": fields["targets"]}

    def metrics(self, sets):
        near = extend.Definition(f"Share within {self.tolerance:g} degrees.", "fraction", True)
        error = extend.Definition("Mean error, the short way round.", "degrees", False)
        return [
            extend.share_of(lambda rows: rows["off"] <= self.tolerance, "angle/Within", near),
            extend.mean_of("off", "angle/MAE", error, bounds=(0, 180)),
        ]

    def checks(self, sets):
        if abs(sets.test["targets"]).max() > 2 * np.pi:
            return []
        return [extend.Check("radians", "no target is above 2 pi. Convert radians to degrees.")]

    def sample_table(self, sets):
        return {"id": sets.test["ids"], "target": sets.test["targets"], "loss": sets.test["off"]}

    def figures(self, sets, scores):
        counts, edges = np.histogram(sets.test["off"], bins=18, range=(0, 180))
        plot = extend.Plot("Degrees off", "Samples", [extend.Series(edges, counts, style="bars")])
        return [extend.Figure("errors", "Errors", [[plot]])]
