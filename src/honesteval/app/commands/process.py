"""`honesteval process`: test_data.csv from run folders, or from DynVision's files."""

import argparse
import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from honesteval._utils.files import to_json
from honesteval._utils.text import printable
from honesteval.app.console import notice
from honesteval.app.runs import open_run, refuse_file_of_a_run
from honesteval.core.errors import InputError, listed, warn
from honesteval.core.result import RESULTS
from honesteval.temporal import figures, recordings, tables
from honesteval.temporal.dynvision import exports
from honesteval.temporal.dynvision.outputs import of_files
from honesteval.temporal.dynvision.settings import settings_of_files


class _Input(NamedTuple):
    """A run, or the responses and the outputs."""

    missing: list[Path]
    files: tuple[Path, ...] = ()
    run: str = ""

    def read(self, decimal: str | None) -> recordings.Recording:
        if self.files:
            return of_files(self.files[0], self.files[1], decimal)
        return recordings.of_run(open_run(self.run))


def configure(parser: argparse.ArgumentParser) -> None:
    add, defaults = parser.add_argument, tables.Request()
    paths: dict[str, Any] = {
        "nargs": "+",
        "action": "extend",
        "type": Path,
        "default": [],
        "metavar": "FILE",
    }
    switch: dict[str, Any] = {"nargs": "?", "const": True, "type": _truth, "metavar": "True|False"}
    add("runs", nargs="*", metavar="RUN", help="a run, a sweep, or a folder with the two files")
    add("--responses", **paths, help="test_responses.pt files")
    add("--test_outputs", **paths, help="their test_outputs.csv files")
    add("--output", type=Path, default=Path("test_data.csv"), help="default: %(default)s")
    add("--parameter", help="the swept parameter, such as stim")
    add("--category", help="what is compared, such as rctype or model")
    add(
        "--additional_parameters",
        nargs="*",
        default=defaults.additional_parameters,
        metavar="KEY",
        help="further columns; default: epoch, where there is one",
    )
    add(
        "--measures",
        nargs="+",
        metavar="NAME",
        help="response_avg, response_std, spatial_variance, feature_variance, guess_confidence, "
        "label_confidence, first_label_confidence (default: all of these that the input allows), "
        "accuracy_topK, classifier_topN",
    )
    add("--sample_resolution", choices=("sample", "class"), default="sample")
    add("--batch_size", type=int, help="the most samples read at once; changes no value")
    add("--memory_limit_gb", type=float, default=defaults.memory_limit_gb, help="default: 4")
    add("--fail_on_missing_inputs", **switch, default=True, help="False skips and lists them")
    add("--remove_input_responses", **switch, default=False, help="once the table is written")
    add("--decimal", choices=(".", ","), metavar="MARK", help="where the outputs leave it open")
    add("--plots", action="store_true", help="also draw the figures, beside the table")
    add("--json", action="store_true", help="print what was done as JSON")


def _truth(text: str) -> bool:
    if not re.fullmatch("true|false|yes|no|1|0", text, re.IGNORECASE):
        raise argparse.ArgumentTypeError(f"{text!r} is neither True nor False")
    return text.lower() in ("true", "yes", "1")


def run(args: argparse.Namespace) -> int:
    options = {
        field.name: getattr(args, field.name) for field in dataclasses.fields(tables.Request)
    }
    request, inputs = tables.Request(**options), _inputs(args)
    if args.plots and request.sample_resolution != "sample":
        raise InputError("--plots needs the samples for its intervals.\nUse sample resolution.")
    missing = [path for given in inputs for path in given.missing]
    usable = [given for given in inputs if not given.missing]
    if not usable or (missing and args.fail_on_missing_inputs):
        raise InputError(
            f"these inputs are missing: {listed(missing, 20)}.\nRun those tests"
            + (", or skip them with --fail_on_missing_inputs False." if usable else ".")
        )
    for path in missing:
        notice(f"skipped, since it is missing: {path}")
    _prepare(args.output, inputs)
    with tables.collecting(request, args.output.parent) as parts:
        for given in usable:
            parts.add(given.read(args.decimal))
        parts.write(args.output)
        plots = figures.plot_parts(parts, args.output.parent) if args.plots else []
    removed = _remove_responses(inputs) if args.remove_input_responses else []
    _warn_above(request.memory_limit_gb)
    if args.json:
        done = {"plots": plots, "skipped": missing, "removed": removed}
        lists = {key: list(map(str, paths)) for key, paths in done.items()}
        print(to_json({"output": str(args.output), "rows": parts.rows, **lists}), end="")
        return 0
    lines = [f"{args.output}: {parts.rows:,} rows from {len(usable):,} of {len(inputs):,} inputs"]
    lines += [*map(str, plots), *(f"removed {path}" for path in removed)]
    print(printable("\n".join(lines)))
    return 0


def _inputs(args: argparse.Namespace) -> list[_Input]:
    inputs = _pairs(args.responses, args.test_outputs)
    for reference in args.runs:
        for folder in tables.run_folders(Path(reference)):
            files = folder / exports.RESPONSES, folder / exports.OUTPUTS
            finished = (folder / RESULTS).exists()
            if not finished and any(file.exists() for file in files):
                inputs.append(_pair(*files))
            else:
                known = finished or folder.is_file() or re.fullmatch("[0-9a-f]{32}", reference)
                inputs.append(_Input([] if known else [folder / RESULTS], run=str(folder)))
    if not inputs:
        raise InputError(
            "there is nothing to process.\nName runs, or --responses and --test_outputs."
        )
    return inputs


def _pair(responses: Path, outputs: Path, named: Sequence[Path] = ()) -> _Input:
    files = responses, outputs
    missing = [path for path in files if not path.is_file() or path not in (named or files)]
    return _Input(missing, files)


def _pairs(responses: list[Path], outputs: list[Path]) -> list[_Input]:
    """In the order given; by folder where a glob has missed a file and so fallen out of step."""
    pairs = list(zip(responses, outputs, strict=False))
    first, second = ({path.parent: path for path in paths} for paths in (responses, outputs))
    crossed = [(a, b) for a, b in pairs if a.parent != b.parent and a.parent in second]
    if len(responses) == len(outputs) and not crossed:
        return [_pair(*pair) for pair in pairs]
    if crossed and first.keys() == second.keys():
        settings_of_files(*crossed[0], ())  # what they disagree on, if anything, says most
    if len(first) < len(responses) or len(second) < len(outputs) or first.keys() == second.keys():
        raise InputError(
            f"the responses ({listed(responses)}) and the outputs ({listed(outputs)}) do not pair "
            "up.\nGive as many of each, in the same order."
        )
    return [
        _pair(
            first.get(folder, folder / exports.RESPONSES),
            second.get(folder, folder / exports.OUTPUTS),
            [*responses, *outputs],
        )
        for folder in {**first, **second}
    ]


def _prepare(output: Path, inputs: list[_Input]) -> None:
    if output.is_dir() or output.resolve() in {f.resolve() for i in inputs for f in i.files}:
        raise InputError(f"{output} is a folder or an input.\nName a new file as --output.")
    refuse_file_of_a_run(output)
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{output.parent} cannot be made: {error.strerror}.\nName another."
        ) from error


def _remove_responses(inputs: list[_Input]) -> list[Path]:
    """Never a run's own predictions, nor a file that also stands in a skipped pair."""
    skipped = {path.resolve() for given in inputs if given.missing for path in given.files}
    removed = []
    for path in dict.fromkeys(given.files[0] for given in inputs if given.files):
        if path.resolve() not in skipped:
            try:
                path.unlink()
                removed.append(path)
            except OSError as error:
                warn(f"{path} could not be removed: {error.strerror}.")
    return removed


def _warn_above(limit: float) -> None:
    """Where the system tells: Linux keeps the peak of each process."""
    status = Path("/proc/self/status")
    peak = re.search(r"VmHWM:\s*(\d+) kB", status.read_text()) if status.exists() else None
    if peak and (used := int(peak[1]) * 1024 / 1e9) > limit:
        warn(
            f"memory peaked at {used:.2f} GB, above the limit of {limit:g}. The program, the "
            "rows of one input and one step of one sample must fit; the values are unaffected."
        )
