"""A classifier's saved sets, taken to panels, checks and exhibits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from honesteval.core.arrays import Fields
from honesteval.core.exhibits import Confusion, Figure
from honesteval.core.hashing import sample_uniforms
from honesteval.core.metric import Panel
from honesteval.core.result import Check, Scores
from honesteval.core.store import TEST, Predictions
from honesteval.core.task import Analysis
from honesteval.core.weights import Rows
from honesteval.metrics import confusion, grouping, probability
from honesteval.metrics.ensemble import ENSEMBLE_METRICS
from honesteval.posthoc.method import Method
from honesteval.tasks.shared import class_checks, class_exhibits, criteria, sets
from honesteval.tasks.shared.classifier import CLASSWISE_ECE, Classifier, kind_of
from honesteval.tasks.shared.postprocessed import PostProcessed


@dataclass
class ClassAnalysis:
    classifier: Classifier
    names: Sequence[str]
    method: Method | None
    criterion: criteria.Criterion
    grouping_layer: str | bool | None
    saved: Predictions
    extras: Sequence[str]
    seed: int

    def analysis(self) -> Analysis:
        rows, saved = self._rows, self.saved
        metrics = self.classifier.metrics(rows, self._own_extras)
        if self.grouping_layer:
            layer = self.grouping_layer
            source = "the last layer's input" if layer is True else f"layer {layer}'s output"
            metrics.append(grouping.grouping_loss(self.classifier.n_bins, source))
        entropy = probability.mean_entropy("Entropy")
        alone = [entropy, *ENSEMBLE_METRICS * ("disagreement" in rows)]
        counts = self.classifier.counts(rows.whole)
        post = self._post
        tested, shifted = self._post_panels(post) if post else ([], [])
        return Analysis(
            panels=[
                Panel(rows, metrics, TEST),
                *tested,
                *self._outside.panels(criteria.criterion_name(self.criterion), self.extras, alone),
                *sets.shift_panels(saved, self._rows_of, [*metrics, entropy]),
                *shifted,
            ],
            exact=sets.severities(saved) | (post.exact if post else {}),
            fitted=post.fitted if post else {},
            confusion=Confusion.of(rows["targets"], rows["predicted"], self.names),
            checks=self._checks,
            slice_checks=self._absent_classes,
            warnings=[
                *(post.warnings if post else []),
                *criteria.void_energy(self.criterion, rows.get("ood_score")),
            ],
            tables=lambda: {"per_class": confusion.per_class_table(counts, self.names)},
            figures=lambda scores: self._figures(scores, tested),
            mistakes=lambda: class_exhibits.mistakes(rows, self.names),
        )

    @cached_property
    def _own_extras(self) -> list[str]:
        return sets.besides_ood(self.extras, self.saved.sets)

    @cached_property
    def _post(self) -> PostProcessed | None:
        if self.method is None:
            return None
        return PostProcessed(self.method, self.classifier, self.saved, self._own_extras, self.seed)

    @cached_property
    def _rows(self) -> Rows:
        return self._rows_of(TEST)

    @cached_property
    def _outside(self) -> sets.Detection:
        return sets.Detection(self.saved, self._rows, self._rows_of)

    def _measure(self, fields: Fields) -> Fields:
        rows = self.classifier.measure(fields, CLASSWISE_ECE in self.extras)
        if self.saved.named("ood"):
            ensemble = "disagreement" in rows
            criteria.refuse_unfit(self.criterion, kind_of(fields), ensemble, bool(self._post))
            if self._post and self.criterion == "post_processing":
                rows["ood_score"] = self._post.ood_score(fields)
            else:
                rows["ood_score"] = criteria.ood_score(self.criterion, fields, rows)
        if self.grouping_layer and "features" in fields:
            rows["features"] = fields["features"]
        return rows

    def _rows_of(self, name: str, measure: Callable[[Fields], Fields] | None = None) -> Rows:
        rows = Rows(self.saved.table(name, measure or self._measure))
        if "targets" in rows:
            kept = self.classifier.labelled(rows["targets"], name)
            rows = rows if kept.all() else rows.take(kept)
        if "features" not in rows:
            return rows
        regions = grouping.measure_regions(
            rows, rows["features"], self.classifier.n_bins, self.seed
        )
        return Rows({key: rows[key] for key in rows if key != "features"} | regions)

    def _post_panels(self, post: PostProcessed) -> tuple[list[Panel], list[Panel]]:
        """On the test set, and on the shifted ones, where a fit may no longer hold."""

        def rows_of(name: str) -> Rows:
            return self._rows_of(name, post.measure)

        rows = rows_of(TEST)
        metrics = post.metrics(rows)
        shifted = sets.shift_panels(self.saved, rows_of, metrics)
        return [Panel(rows, metrics)], [replace(panel, source=None) for panel in shifted]

    def _absent_classes(self, rows: Rows) -> list[Check]:
        counts = self.classifier.counts(rows.whole)
        return class_checks.absent_classes(self.classifier.means, counts, self.names)

    def _checks(self) -> list[Check]:
        rows = self._rows
        counts = self.classifier.counts(rows.whole)
        half = sample_uniforms(rows["ids"], 0) < 0.5
        fit, rest = (
            Confusion.of(rows["targets"][part], rows["predicted"][part], self.names)
            for part in (half, ~half)
        )
        checks = [
            *self._absent_classes(rows),
            *class_checks.class_order(fit, rest, int((~half).sum())),
            *class_checks.no_better_than_majority(counts, self.names),
        ]
        if all(
            "logits" in fields and class_checks.look_like_probabilities(fields["logits"])
            for fields in self.saved.shards(TEST)
        ):
            checks.append(class_checks.PROBABILITIES_AS_LOGITS)
        return checks

    def _figures(self, scores: Scores, post: list[Panel]) -> list[Figure]:
        stages = {"model": self._rows}
        if self._post:
            stages[self._post.title] = post[0].rows
        positive = self.names[self.classifier.positive]
        return [
            *class_exhibits.figures(stages, self.classifier.n_bins, positive),
            *self._outside.figures(criteria.criterion_name(self.criterion)),
            *sets.severity_figures(scores, ["cls/Acc", "cal/ECE", "post/CoverageRate"]),
        ]
