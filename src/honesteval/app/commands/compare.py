"""`honesteval compare RUN RUN ...`: each run against the first, and a gate for releases."""

import argparse
import math
from pathlib import Path
from typing import NamedTuple

from honesteval._utils.files import to_json
from honesteval._utils.nested import recorded
from honesteval._utils.tables import render_blocks, rows_of, write_csv
from honesteval._utils.text import counted, number
from honesteval.app.console import FAILED, notice
from honesteval.app.run_search import find_runs
from honesteval.app.runs import comma_separated, refuse_bad_plot
from honesteval.comparison import layout
from honesteval.comparison.compare import Comparison, compare, compare_sweep
from honesteval.comparison.differences import Pair
from honesteval.comparison.disagreements import disagreements
from honesteval.comparison.files import FORMATS, document, pull_request
from honesteval.comparison.groups import Grouped, group_by
from honesteval.comparison.pairing import names_of
from honesteval.comparison.plots import forest_figure, groups_figure
from honesteval.core.errors import InputError, listed, unknown
from honesteval.core.result import Result
from honesteval.core.score import AT_FITTED_THRESHOLD
from honesteval.report.figures import draw


class Gate(NamedTuple):
    run: str
    metric: str
    passed: bool
    reason: str
    caution: str | None = None

    @property
    def line(self) -> str:
        outcome = "passed" if self.passed else "FAILED"
        line = f"{outcome}: {self.metric} of {self.run}: {self.reason}"
        return f"{line}. Caution on its interval: {self.caution}" if self.caution else line


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", metavar="RUN", help="a run folder, an MLflow run id or a folder of runs")
    add("--format", choices=FORMATS, default="text")
    add("--json", dest="format", action="store_const", const="json", help="as --format json")
    add("--plot", type=Path, metavar="FILE", help="draw a forest plot, or the groups")
    add(
        "--disagreements",
        type=Path,
        metavar="FILE.csv",
        help="list the samples that one of two runs gets right and the other wrong",
    )
    add("--group-by", metavar="KEY", help="compare methods: the runs that share KEY's value")
    add(
        "--metrics",
        type=comma_separated,
        action="extend",
        default=[],
        metavar="A,B",
        help="only these; * matches",
    )
    add(
        "--require-no-worse",
        action="append",
        default=[],
        metavar="METRIC",
        help="fail unless the interval rules out a loss above the margin; may be repeated",
    )
    add("--margin", type=float, metavar="M", help="in the metric's own unit; 0 by default")


def run(args: argparse.Namespace) -> int:
    _refuse_bad_options(args)
    found = find_runs(args.runs)
    if len(found.runs) < 2 and found.missing:
        raise InputError(f"{listed(found.missing)} did not finish.\nA comparison needs two runs.")
    _refuse_bad_gates(args.require_no_worse, found.runs)
    _warn_of_unused_thresholds(args.require_no_worse, found.runs)
    if args.disagreements:
        _refuse_bad_listing(args.disagreements, found.runs)
    comparison = _comparison(args, found.runs)
    comparison.unpaired.update(found.missing)
    grouped = [] if args.group_by is None else group_by(found.runs, args.group_by, args.metrics)
    gates = _gates(comparison, args.require_no_worse, args.margin or 0.0)
    if args.plot:
        _plot(comparison, grouped, args.plot)
    if args.disagreements:
        table = disagreements(*found.runs)
        write_csv(args.disagreements, rows_of(table))
        baseline, other = names_of(found.runs)
        differing = counted(len(table["id"]), "sample")
        notice(f"{other} differs from the baseline {baseline} on {differing}: {args.disagreements}")
    print(_rendered(comparison, grouped, gates, args.format))
    for gate in gates:
        notice(gate.line)
    _warn_of_margin_in_points(args.require_no_worse, args.margin or 0.0, found.runs)
    if gates and grouped:
        notice("warning: a gate holds each run against the first run, whatever --group-by says")
    return 0 if all(gate.passed for gate in gates) else FAILED


def _comparison(args: argparse.Namespace, runs: list[Result]) -> Comparison:
    metrics = args.metrics and [*args.metrics, *args.require_no_worse]
    if len(runs) < 2 or (len(args.runs) > 1 and args.group_by is None):
        return compare(*runs, metrics=metrics)
    # Where only the groups are shown, the single runs are paired but need no tests.
    tested = args.group_by is None or args.format == "json" or bool(args.require_no_worse)
    comparison = compare_sweep(runs, metrics, tested)
    if len(comparison.unpaired) == len(runs):
        raise InputError(
            f"no two runs of {listed(args.runs)} were measured on the same samples.\n"
            "Sweep over models too, or name two runs to see what differs."
        )
    return comparison


def _rendered(
    comparison: Comparison, grouped: list[Grouped], gates: list[Gate], format: str
) -> str:
    if format == "json":
        verdicts = [gate._asdict() for gate in gates]
        return to_json({**document(comparison, grouped), "gates": verdicts}).rstrip()
    if grouped:
        pairs = [pair for own in grouped for pair in own.named_pairs]
        blocks = [block for own in grouped for block in own.blocks]
        blocks += layout.unpaired_blocks(comparison.unpaired)
    else:
        pairs = comparison.pairs
        blocks = layout.comparison_blocks(pairs, comparison.unpaired)
    if format == "markdown":
        return pull_request(pairs, blocks, comparison.unpaired, [gate.line for gate in gates])
    return render_blocks(blocks, format)


def _refuse_bad_options(args: argparse.Namespace) -> None:
    if args.margin is not None and not args.require_no_worse:
        raise InputError("--margin belongs to a gate.\nAdd --require-no-worse METRIC.")
    if not 0 <= (args.margin or 0) < math.inf:
        raise InputError(
            f"the margin is {args.margin}.\nGive the largest loss to accept: 0 or more."
        )
    refuse_bad_plot(args.plot)
    file = args.disagreements
    if file and (file.suffix.lower() != ".csv" or not file.parent.is_dir() or file.is_dir()):
        raise InputError(f"{file} cannot be written.\nName a .csv file in an existing folder.")


def _refuse_bad_listing(file: Path, runs: list[Result]) -> None:
    if len(runs) != 2:
        raise InputError(f"--disagreements takes two runs, not {len(runs)}.\nName the two.")
    for result in runs:
        own = [result.path / name for name in result.provenance["files"] if result.path]
        read = ("file", "labels_file", "calibration_file", "calibration_labels_file")
        own += [recorded(result.provenance, f"{key}.path") for key in read]
        if file.resolve() in [Path(path).resolve() for path in own if path]:
            raise InputError(f"{file} belongs to one of the runs.\nName another file.")


def _refuse_bad_gates(keys: list[str], runs: list[Result]) -> None:
    scores = {key: score for result in runs for key, score in result.metrics.items()}
    for key in keys:
        if key not in scores:
            raise unknown("metric", key, scores)
        if scores[key].definition.higher_is_better is None:
            raise InputError(f"neither direction of {key} is better.\nGate on another metric.")


def _warn_of_unused_thresholds(keys: list[str], runs: list[Result]) -> None:
    for key in keys:
        twins = [own.metrics[f"post/{key}"] for own in runs if f"post/{key}" in own.metrics]
        if any(AT_FITTED_THRESHOLD in twin.definition.text for twin in twins):
            notice(
                f"warning: {key} is not at the fitted threshold. To gate there, name post/{key}."
            )


def _warn_of_margin_in_points(keys: list[str], margin: float, runs: list[Result]) -> None:
    for key in keys:
        units = {own.metrics[key].definition.unit for own in runs if key in own.metrics}
        if margin >= 0.5 and "fraction" in units:
            notice(
                f"warning: {key} is a fraction of 1, so this margin allows a loss of "
                f"{100 * margin:g} points. For {margin:g} points, give --margin {margin / 100:g}."
            )


def _gates(comparison: Comparison, keys: list[str], margin: float) -> list[Gate]:
    """A run that could not be compared has shown nothing, so it does not pass."""
    gates = [_gate(pair, key, margin) for key in keys for pair in comparison.pairs]
    unpaired = comparison.unpaired.items()
    return gates + [Gate(name, key, False, why) for key in keys for name, why in unpaired]


def _gate(pair: Pair, key: str, margin: float) -> Gate:
    found = pair.metrics.get(key)
    if found is None or found.ci is None:
        why = pair.left_out.get(key, "neither run has it") if found is None else found.reason
        return Gate(pair.run, key, False, f"no loss can be ruled out, since {why}")
    loss = -found.ci[0] if found.definition.higher_is_better else found.ci[1]
    seen = f"allows a loss of up to {number(loss)}" if loss > 0 else "rules out any loss"
    reason = f"the interval {seen} against {pair.baseline}; the margin is {margin:g}"
    if loss > margin and found.verdict == "cannot tell":
        reason += ". It is not shown to be worse either: more samples would narrow the interval"
    return Gate(pair.run, key, loss <= margin, reason, found.caution)


def _plot(comparison: Comparison, grouped: list[Grouped], path: Path) -> None:
    if figure := groups_figure(grouped) if grouped else forest_figure(comparison):
        draw(figure, path)
    else:
        notice(f"warning: no difference has an interval, so {path} was not drawn")
