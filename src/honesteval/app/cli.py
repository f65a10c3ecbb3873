"""`honesteval COMMAND`. A command's module is imported only when it is the one asked for."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from honesteval._utils.version import VERSION
from honesteval.app.console import reporting

_SUMMARY = "Evaluate PyTorch models: every number with its definition, uncertainty and provenance."
COMMANDS = {
    "run": "evaluate a model; takes Hydra overrides such as model=digits_mlp",
    "ui": "open the MLflow UI on the runs",
    "runs": "list the runs below a folder, filtered and sorted",
    "show": "print a run's results, or hold them to requirements",
    "compare": "compare runs on the same samples, pair by pair",
    "table": "make a paper's table of methods from their runs",
    "score": "score a file of predictions made elsewhere",
    "rescore": "new metrics or options from a run's saved predictions",
    "verify": "check a run's hashes and recompute its numbers",
    "rerun": "run the model again from a run's saved config and code",
    "log": "upload a finished run to MLflow, once",
    "process": "make the table of a temporal experiment",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 done; 1 a verification, gate, strict check or job failed; 2 bad input."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    return reporting(lambda: _dispatch(arguments))


def _dispatch(arguments: list[str]) -> int:
    name = _top_parser().parse_args(arguments[:1]).command
    if name == "run":
        from honesteval.app.hydra.launch import launch

        return launch(arguments[1:])
    command = importlib.import_module(f"honesteval.app.commands.{name}")
    parser = argparse.ArgumentParser(f"honesteval {name}", description=COMMANDS[name])
    command.configure(parser)
    return command.run(parser.parse_intermixed_args(arguments[1:]))


def _top_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "honesteval", description=_SUMMARY, epilog="See: honesteval COMMAND --help"
    )
    parser.add_argument("--version", action="version", version=VERSION)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser
