"""`honesteval table RUN ...`: the table of a paper, from the runs of several methods."""

import argparse
from pathlib import Path

from honesteval.app.console import notice
from honesteval.app.run_search import find_runs
from honesteval.app.runs import comma_separated, refuse_bad_plot
from honesteval.comparison.table.build import build_table
from honesteval.comparison.table.formats import FORMATS, table_figure
from honesteval.core.errors import InputError
from honesteval.report.figures import draw

_UNROUNDED = ("csv", "json")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", metavar="RUN", help="a run folder, an MLflow run id or a folder of runs")

    def add_list(flag: str, metavar: str, help: str) -> None:
        add(flag, type=comma_separated, action="extend", default=[], metavar=metavar, help=help)

    add_list("--rows", "KEY", "a swept key or several, such as model,vars.lr; the model by default")
    add_list("--columns", "KEY", "likewise; the data set and its split by default")
    add_list(
        "--metrics",
        "A,B",
        "keys, or patterns whose matches are averaged, perhaps with a label: "
        "'Corrupted=shift/*/cls/Acc'; the leading metrics by default",
    )
    add("--folds", action="store_true", help="the runs' sets of samples are cross-validation folds")
    add("--percent", action="store_true", help="show fractions in percent")
    add("--format", choices=FORMATS, default="text")
    add("--json", dest="format", action="store_const", const="json", help="as --format json")
    add("--plot", type=Path, metavar="FILE", help="draw the table as .png, .pdf or .svg")


def run(args: argparse.Namespace) -> int:
    refuse_bad_plot(args.plot)
    if args.percent and args.format in _UNROUNDED:
        raise InputError(f"{args.format} keeps the numbers as they are.\nLeave out --percent.")
    found = find_runs(args.runs)
    table = build_table(found.runs, args.rows, args.columns, args.metrics, args.folds)
    table.notes[:0] = found.missing_lines
    if args.plot and (figure := table_figure(table)):
        draw(figure, args.plot)
    print(FORMATS[args.format](table, args.percent), flush=True)
    for note in table.notes:
        notice(f"note: {note}")
    return 0
