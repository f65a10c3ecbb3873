"""`honesteval verify RUN`."""

import argparse
from dataclasses import asdict
from pathlib import Path

from honesteval._utils.files import to_json
from honesteval._utils.text import printable
from honesteval.app.console import FAILED
from honesteval.app.runs import open_run
from honesteval.runs.verify import verify


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder or an MLflow run id")
    parser.add_argument("--checkpoint", type=Path, help="where the checkpoint is, if it has moved")
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")


def run(args: argparse.Namespace) -> int:
    found = verify(open_run(args.run), args.checkpoint)
    if args.json:
        print(to_json({"verified": not found.problems, **asdict(found)}), end="")
    else:
        lines = [f"wrong: {text}" for text in found.problems]
        lines += [f"unchecked: {text}" for text in found.unchecked]
        verdict = "NOT verified" if found.problems else "verified"
        if not found.problems and not found.numbers:
            verdict = "numbers unchecked"
        lines.append(f"{verdict}: {found.files:,} hashes and {found.numbers:,} numbers agree")
        print(printable("\n".join(lines)))
    return FAILED if found.problems else 0
