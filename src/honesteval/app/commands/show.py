"""`honesteval show RUN`. It reads two JSON files and imports nothing heavy."""

import argparse

from honesteval._utils.files import to_json
from honesteval._utils.tables import FORMATS, render
from honesteval.app.console import FAILED, notice
from honesteval.app.runs import open_run
from honesteval.core.summary import caution_lines
from honesteval.report.gates import Gate, gated_scores
from honesteval.report.scores import metric_rows, summary_tables


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder or an MLflow run id")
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
