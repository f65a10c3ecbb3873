"""The `case/` metrics: each class's mean over cases, and the mean of those over classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from honesteval._utils.text import counted
from honesteval.core.arrays import Array, Floats, ratio
from honesteval.core.errors import listed
from honesteval.core.form import Form
from honesteval.core.metric import FRACTION, NON_NEGATIVE, Metric, pooled_share
from honesteval.core.score import Check, Definition
from honesteval.core.weights import Draw, Rows, Tally
from honesteval.metrics.confusion import MIN_LABELS, mean_over
from honesteval.stats.cautions import few_losses
from honesteval.stats.resampling import clusters_by_class
from honesteval.tasks.segmentation.structures import Structures, structures_of

DISTANCES = ("HD95", "ASSD")
SURFACE_SCORES = (*DISTANCES, "NSD")


class _Sums(NamedTuple):
    """For each class that has a score in some case."""

    classes: Array
    scores: Tally
    cases: Tally


@dataclass(frozen=True)
class Cases:
    n_classes: int
    left_out: tuple[int, ...]  # the background, and the excluded classes
    spacing: tuple[float, ...] | None
    tolerance: float | tuple[float, ...]
    missed_distance: float | None

    def structures(self, rows: Rows) -> Structures:
        return rows.once(structures_of, self.n_classes, self.left_out, self.missed_distance)

    def surface_metrics(self, have_own_spacing: bool) -> list[Metric]:
        if self.spacing is not None:
            note = f"A voxel measures {list(self.spacing)}."
        elif have_own_spacing:
            note = "Each case has its own spacing."
        else:
            note = "Distances are in voxels."
        return [*(self.mean(score).under("", note) for score in SURFACE_SCORES), self._missed()]

    def mean(self, score: str, only: int | None = None) -> Metric:
        """Over all classes, or of `only` one."""

        def reduce(draw: Draw) -> Floats:
            sums = draw.rows.once(self._sums, score, only)
            if not len(sums.classes):
                return np.full(len(draw.size), np.nan)
            cases = sums.cases(draw)
            return mean_over(ratio(sums.scores(draw), cases), cases > 0)

        def count(rows: Rows) -> int:
            return len(np.unique(self._scored(rows, score, only)[0]))

        def rests_on(rows: Rows) -> int:
            return int(clusters_by_class(rows, self._scored(rows, score, only)[0]).sum())

        def losses(rows: Rows) -> Array:
            case, label, values = self._scored(rows, score, only)
            shortfalls = values if score in DISTANCES else 1 - values
            cases_of_class = np.bincount(label)
            weights = rows.n / cases_of_class[label] / np.count_nonzero(cases_of_class)
            return np.bincount(case, shortfalls * weights, rows.n)

        def rare_classes(rows: Rows) -> str | None:
            case, label, _ = self._scored(rows, score, only)
            rare = np.count_nonzero(clusters_by_class(rows, case, label) < MIN_LABELS)
            units = "groups" if "groups" in rows else "cases"
            classes = "1 class has" if rare == 1 else f"{rare:,} classes have"
            return f"{classes} a score in under {MIN_LABELS} {units}" if rare else None

        def caution(rows: Rows) -> str | None:
            # A far, false spot hardly moves ASSD, until a case comes in which it is all there is.
            if score == "ASSD" and few_losses(self.mean("HD95", only), rows):
                return "a few cases have far larger distances than the rest, as their HD95 shows"
            return rare_classes(rows)

        return Metric(
            f"case/{score}",
            self._definition(score),
            reduce,
            NON_NEGATIVE if score in DISTANCES else FRACTION,
            why=lambda rows: (
                "no structure is both labelled and predicted"
                if len(self.structures(rows).case)
                else "no case holds a class that counts"
            ),
            count=count,
            form=Form(losses=losses, rests_on=rests_on, caution=caution, yields_key=True),
        )

    def _scored(self, rows: Rows, score: str, only: int | None) -> tuple[Array, Array, Floats]:
        """The case, the class and the value of each structure that has this score."""
        found = self.structures(rows)
        kept = ~np.isnan(found.scores[score])
        if only is not None:
            kept &= found.label == only
        return found.case[kept], found.label[kept], found.scores[score][kept]

    def _sums(self, rows: Rows, score: str, only: int | None) -> _Sums:
        case, label, values = self._scored(rows, score, only)
        classes, place = np.unique(label, return_inverse=True)
        # A tally takes as many entries for every case, so the shorter ones are padded with 0.
        turn = np.arange(len(case)) - np.searchsorted(case, case)
        cells, scores, present = np.zeros((3, rows.n, turn.max(initial=0) + 1))
        cells[case, turn], scores[case, turn], present[case, turn] = place, values, 1
        return _Sums(
            classes, Tally(cells, len(classes), scores), Tally(cells, len(classes), present)
        )

    def _definition(self, score: str) -> Definition:
        tolerance = self.tolerance if isinstance(self.tolerance, float) else list(self.tolerance)
        what = {
            "Dice": "Dice, 2TP/(2TP+FP+FN)",
            "HD95": "The larger of the two directed 95th percentiles of the surface distances",
            "ASSD": "The mean of the surface distances of both directions, pooled",
            "NSD": f"The share of both surfaces' voxels within {tolerance} of the other surface",
        }[score]
        if score not in DISTANCES:
            one_empty = "scores 0"
        elif self.missed_distance is None:
            one_empty = "is left out too"
        else:
            one_empty = f"counts as {self.missed_distance}"
        text = (
            f"{what}: each class's mean over cases, averaged over classes. A class that is absent "
            f"from both maps of a case is left out there, and absent from one {one_empty}."
            f"{self._left_out_note}"
        )
        unit = "units of spacing" if score in DISTANCES else "fraction"
        return Definition(text, unit, score not in DISTANCES, "macro")

    @property
    def _left_out_note(self) -> str:
        return f" Classes left out: {list(self.left_out)}." if self.left_out else ""

    def _missed(self) -> Metric:
        def counts(draw: Draw) -> tuple[Floats, Floats]:
            missed, labelled = draw.sum(self._missed_and_labelled).T
            return missed[:, None], labelled[:, None]

        text = "Share of labelled structures with no predicted voxel, over all cases and classes."
        return pooled_share(
            counts,
            "case/Missed",
            Definition(text + self._left_out_note, "fraction", False),
            Form(yields_key=True),
            why=lambda rows: "no case has a labelled structure",
            count=lambda rows: int(np.count_nonzero(self._missed_and_labelled(rows)[:, 1])),
        )

    def _missed_and_labelled(self, rows: Rows) -> Floats:
        found = self.structures(rows)
        kinds = found.missed, found.labelled > 0
        return np.column_stack([np.bincount(found.case, kind, rows.n) for kind in kinds])

    def missed_structures(self, rows: Rows, names: Sequence[str]) -> list[Check]:
        if "surfaces" not in rows or self.missed_distance is not None:
            return []
        found = self.structures(rows)
        missed = np.flatnonzero(found.missed)
        if not len(missed):
            return []
        which = (f"class {names[found.label[i]]} in {rows['ids'][found.case[i]]}" for i in missed)
        labelled = counted(int(np.count_nonzero(found.labelled)), "labelled structure")
        message = (
            f"no voxel was predicted of {len(missed):,} of {labelled} ({listed(which, 3)}). "
            "case/HD95 and case/ASSD leave them out, which flatters the model. Set "
            "missed_distance to what a miss should count as, such as the image's diagonal."
        )
        return [Check("missed-structures", message)]
