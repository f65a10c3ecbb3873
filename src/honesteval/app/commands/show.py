"""`honesteval show RUN`. It reads two JSON files and imports nothing heavy."""

import argparse

from honesteval._utils.files import to_json
from honesteval._utils.tables import FORMATS, render
from honesteval.app.console import FAILED, notice
from honesteval.app.listing import folder_of, listing
from honesteval.app.run_search import find_runs, holds_runs
from honesteval.app.runs import open_run
from honesteval.core.errors import InputError
from honesteval.core.result import Result
from honesteval.core.summary import caution_lines
from honesteval.report.gates import Gate, gated_scores
from honesteval.report.scores import metric_rows, summary_tables


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run", metavar="RUN", help="a run folder, an MLflow run id or a folder of runs"
    )
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print results.json")
    output.add_argument("--format", choices=FORMATS, help="print tables to paste elsewhere")
    parser.add_argument(
        "--require",
        action="append",
        default=[],
        metavar="'KEY>=NUMBER'",
        help="exit with status 1 unless this holds; also <=, <, > and ==, and ci_low/KEY or "
        "ci_high/KEY for an end of the interval; a slice's KEY is slice/COLUMN/VALUE/METRIC; may "
        "be repeated",
    )


def run(args: argparse.Namespace) -> int:
    gates = [Gate.parse(text) for text in args.require]
    if holds_runs(args.run):
        return _show_all(args, gates)
    result = open_run(args.run)
    scores = gated_scores(result) if gates else {}
    verdicts = [gate.judge(scores) for gate in gates]
    if args.json:
        print(to_json(result.to_json()), end="", flush=True)
    elif args.format is None:
        print(repr(result), flush=True)
    else:
        tables = [metric_rows(result)] if args.format == "csv" else summary_tables(result)
        print("\n\n".join(render(table, args.format) for table in tables), flush=True)
        for line in caution_lines(result.metrics):
            notice(line)
        for check in result.checks:
            notice(f"warning [{check.code}]: {check.message}")
    for _, line in verdicts:
        notice(line)
    return 0 if all(met for met, _ in verdicts) else FAILED


def _judged(gate: Gate, runs: list[Result]) -> list[tuple[str, bool, str]]:
    """A run that lacks the metric fails. If all lack it, it is mistyped."""
    verdicts, lacks = [], []
    for run in runs:
        try:
            verdicts.append((folder_of(run), *gate.judge(gated_scores(run))))
        except InputError as error:
            lacks.append(error)
            verdicts.append((folder_of(run), False, f"failed: it has no {gate.name}"))
    if len(lacks) == len(runs):
        raise lacks[0]
    return verdicts


def _show_all(args: argparse.Namespace, gates: list[Gate]) -> int:
    """Every run must meet the gates, and one that is missing does not."""
    found = find_runs([args.run])
    verdicts = [verdict for gate in gates for verdict in _judged(gate, found.runs)]
    print(listing(found.runs, "json" if args.json else args.format), flush=True)
    for line in (*found.missing_lines, *(f"{folder}: {line}" for folder, _, line in verdicts)):
        notice(line)
    passed = all(met for _, met, _ in verdicts) and not (gates and found.missing)
    return 0 if passed else FAILED
