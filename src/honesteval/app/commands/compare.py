"""`honesteval compare RUN RUN ...`: each run against the first, and a gate for releases."""

import argparse
import math
from pathlib import Path
from typing import NamedTuple

from honesteval._utils.files import to_json
from honesteval._utils.tables import render_blocks
from honesteval._utils.text import number
from honesteval.app.console import FAILED, notice
from honesteval.app.runs import open_run, refuse_file_of_a_run
from honesteval.comparison import layout
from honesteval.comparison.compare import Comparison, compare, compare_sweep, render_comparison
from honesteval.comparison.differences import Pair
from honesteval.comparison.files import FORMATS, document, forest_figure
from honesteval.comparison.seeds import group_by
from honesteval.core.errors import InputError, listed, unknown
from honesteval.core.result import RESULTS, Result
from honesteval.report.figures import draw
from honesteval.runs.run import load


class Gate(NamedTuple):
    run: str
    metric: str
    passed: bool
    reason: str
    caution: str | None = None


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", metavar="RUN", help="a run folder, an MLflow run id or a sweep folder")
    add("--format", choices=FORMATS, default="text")
    add("--json", dest="format", action="store_const", const="json", help="as --format json")
    add("--plot", type=Path, metavar="FILE.png", help="draw a forest plot")
    add("--group-by", metavar="KEY", help="mean and spread of the runs that share KEY's value")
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
    runs, unfinished = _open(args.runs)
    _refuse_bad_gates(args.require_no_worse, runs)
    if len(args.runs) > 1 or len(runs) < 2:
        comparison = compare(*runs)
    elif not (comparison := compare_sweep(runs)).pairs:
        raise InputError(
            f"no two runs of {args.runs[0]} were measured on the same samples.\n"
            "Sweep over models too, or name two runs to see what differs."
        )
    comparison.unpaired.update(dict.fromkeys(unfinished, "it did not finish"))
    groups = [] if args.group_by is None else group_by(runs, args.group_by)
    gates = _gates(comparison, args.require_no_worse, args.margin or 0.0)
    if args.plot:
        _plot(comparison, args.plot)
    if args.format == "json":
        verdicts = [gate._asdict() for gate in gates]
        print(to_json({**document(comparison, groups), "gates": verdicts}), end="")
    elif groups:
        blocks = layout.group_blocks(groups) + layout.unpaired_blocks(comparison.unpaired)
        print(render_blocks(blocks, args.format))
    else:
        print(render_comparison(comparison, args.format))
    for gate in gates:
        line = (
            f"{'passed' if gate.passed else 'FAILED'}: {gate.metric} of {gate.run}: {gate.reason}"
        )
        notice(f"{line}. Caution on its interval: {gate.caution}" if gate.caution else line)
    return 0 if all(gate.passed for gate in gates) else FAILED


def _refuse_bad_options(args: argparse.Namespace) -> None:
    if args.margin is not None and not args.require_no_worse:
        raise InputError("--margin belongs to a gate.\nAdd --require-no-worse METRIC.")
    if not 0 <= (args.margin or 0) < math.inf:
        raise InputError(
            f"the margin is {args.margin}.\nGive the largest loss to accept: 0 or more."
        )
    if args.plot and (args.plot.suffix.lower() != ".png" or not args.plot.parent.is_dir()):
        raise InputError(f"no plot can go to {args.plot}.\nName a .png file in an existing folder.")
    if args.plot:
        refuse_file_of_a_run(args.plot)


def _open(references: list[str]) -> tuple[list[Result], list[str]]:
    """The runs, with a sweep's jobs in their order, and the jobs that did not finish."""
    runs, unfinished = [], []
    for reference in references:
        folder = Path(reference).expanduser()
        inside = folder.iterdir() if folder.is_dir() and not (folder / RESULTS).exists() else ()
        jobs = [job for job in inside if job.name.isdecimal() and job.is_dir()]
        for job in sorted(jobs, key=lambda job: int(job.name)):
            if (job / RESULTS).exists():
                runs.append(load(job))
            else:
                unfinished.append(str(job))
        if not jobs:
            runs.append(open_run(reference))
    if len(runs) < 2 and unfinished:
        raise InputError(f"{listed(unfinished)} did not finish.\nA comparison needs two runs.")
    return runs, unfinished


def _refuse_bad_gates(keys: list[str], runs: list[Result]) -> None:
    scores = {key: score for result in runs for key, score in result.metrics.items()}
    for key in keys:
        if key not in scores:
            raise unknown("metric", key, scores)
        if scores[key].definition.higher_is_better is None:
            raise InputError(f"neither direction of {key} is better.\nGate on another metric.")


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
    return Gate(pair.run, key, loss <= margin, reason, found.caution)


def _plot(comparison: Comparison, path: Path) -> None:
    if figure := forest_figure(comparison):
        draw(figure, path)
    else:
        notice(f"warning: no difference has an interval, so {path} was not drawn")
