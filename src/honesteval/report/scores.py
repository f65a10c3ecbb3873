"""A result's scores as rows: in full for CSV files, and in brief for people."""

from honesteval._utils.tables import Row
from honesteval.core.difference import Difference, SliceDifferences
from honesteval.core.folds import folds_of, without_folds
from honesteval.core.result import Result
from honesteval.core.score import Score, Scores
from honesteval.core.summary import HEADER, fold_tables, ranking_key, score_row

_MEASURED = ("value", "ci_low", "ci_high", "n", "noise_floor", "reason", "ci_reason", "ci_method")
_MEANING = ("unit", "higher_is_better", "averaging", "ignored_labels", "version", "definition")


def metric_rows(result: Result) -> list[Row]:
    rows = [
        (key, *_measured(score), *_meaning(score), score.caution)
        for key, score in result.metrics.items()
    ]
    return [("metric", *_MEASURED, *_MEANING, "caution"), *rows]


def slice_rows(result: Result) -> list[Row]:
    rows = [
        (column, value, key, *_measured(score), score.caution)
        for column, values in result.slices.items()
        for value, scores in values.items()
        for key, score in scores.items()
    ]
    return [("column", "slice", "metric", *_MEASURED, "caution"), *rows]


def gap_rows(gaps: SliceDifferences) -> list[Row]:
    rows = [
        (column, value, key, *_gap(gap))
        for column, values in gaps.items()
        for value, by_key in values.items()
        for key, gap in by_key.items()
    ]
    numbers = ("value", "rest", "difference", "ci_low", "ci_high", "p_value")
    return [("column", "slice", "metric", *numbers, "verdict", "reason", "caution"), *rows]


def _gap(gap: Difference) -> Row:
    numbers = gap.value, gap.baseline, gap.difference, *(gap.ci or (None, None)), gap.p_value
    return *numbers, gap.verdict, gap.reason, gap.caution


def summary_tables(result: Result) -> list[list[Row]]:
    """The metrics, and for each metadata column the metric that ranks its slices."""
    tables = [_summary(HEADER[:2], result.metrics)]
    for column, values in without_folds(result.slices, result.provenance).items():
        key = ranking_key(values, result.lead)
        ranked = {value: scores[key] for value, scores in values.items()}
        tables.append(_summary((column, key), ranked))
    if folds := folds_of(result.slices, result.provenance):
        tables += [list(block.rows) for block in fold_tables(result.metrics, folds, result.lead)]
    return tables


def _summary(header: Row, scores: Scores) -> list[Row]:
    rows = [score_row(name, score) for name, score in scores.items()]
    width = None if any(row[-1] for row in rows) else -1
    return [row[:width] for row in [(*header, *HEADER[2:-1], "note"), *rows]]


def _measured(score: Score) -> Row:
    low, high = score.ci or (None, None)
    notes = score.reason, score.ci_reason, score.ci_method
    return score.value, low, high, score.n, score.noise_floor, *notes


def _meaning(score: Score) -> Row:
    of = score.definition
    ignored = " ".join(map(str, of.ignored_labels))
    return of.unit, of.higher_is_better, of.averaging, ignored, of.version, of.text
