"""`honesteval runs [FOLDER]`. Like `show`, it reads JSON files and imports nothing heavy."""

import argparse
import contextlib
from fnmatch import fnmatchcase

from honesteval.app.console import notice
from honesteval.app.listing import folder_of, listing
from honesteval.app.run_search import find_runs
from honesteval.app.runs import OUTPUTS
from honesteval.core.errors import InputError, listed, unknown
from honesteval.core.result import Result
from honesteval.runs.settings import overrides_of, values_of


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", default=OUTPUTS, metavar="FOLDER", help=f"{OUTPUTS} by default")
    add(
        "--where",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="only the runs with this override, or this value of a dotted key of config.yaml or "
        "provenance.json; * matches any text; may be repeated",
    )
    add("--sort", metavar="METRIC", help="the best first")
    add("--json", action="store_true", help="print a list of objects")


def run(args: argparse.Namespace) -> int:
    found = find_runs([args.folder])
    runs = found.runs
    for condition in args.where:
        matching = set(_matching(found.runs, condition))
        runs = [own for own in runs if own in matching]
    if args.sort:
        runs = _best_first(runs, args.sort, found.runs)
    if runs or args.json:
        print(listing(runs, "json" if args.json else None, args.sort), flush=True)
    if not runs:
        notice(f"none of the {len(found.runs):,} runs has {' and '.join(args.where)}")
    for line in found.missing_lines:
        notice(line)
    return 0


def _matching(runs: list[Result], condition: str) -> list[Result]:
    key, equals, wanted = (word.strip() for word in condition.partition("="))
    if not (key and equals):
        raise InputError(f"{condition!r} is no condition.\nWrite KEY=VALUE, as in model=resnet.")
    values = values_of({folder_of(run): run for run in runs}, key)
    matching = [
        run
        for run in runs
        if _is_match(values[folder_of(run)], wanted) or overrides_of(run).get(key) == wanted
    ]
    if not matching:
        notice(f"the values of {key} are {listed(dict.fromkeys(values.values()), 12)}")
    return matching


def _is_match(value: str, wanted: str) -> bool:
    with contextlib.suppress(ValueError):
        if float(value) == float(wanted):  # 1e-3 was saved as 0.001
            return True
    return value == wanted or fnmatchcase(value, wanted.replace("[", "[[]"))


def _best_first(runs: list[Result], metric: str, every_run: list[Result]) -> list[Result]:
    """Those without a value come last. Where neither direction is better, the highest is first."""
    scores = {key: score for run in every_run for key, score in run.metrics.items()}
    if metric not in scores:
        raise unknown("metric", metric, scores)
    sign = 1 if scores[metric].definition.higher_is_better is False else -1

    def rank(run: Result) -> tuple[bool, float]:
        value = run.metrics[metric].value if metric in run.metrics else None
        return value is None, sign * (value or 0)

    return sorted(runs, key=rank)
