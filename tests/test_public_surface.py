"""All that outside programs may rely on, a line each, is pinned in public_surface.txt.

A line may be added on purpose, with `python tests/test_public_surface.py`; none may ever go.
"""

import argparse
import dataclasses
import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import yaml

import honesteval as he
from honesteval.app import cli
from honesteval.app.build import config, targets
from honesteval.app.hydra.arguments import BUILT_IN
from honesteval.comparison.compare import Comparison
from honesteval.comparison.differences import Difference, Pair
from honesteval.core.checks import CHECK_CODES
from honesteval.core.score import Check, Definition, Score
from honesteval.core.task import Task

PINNED = Path(__file__).with_name("public_surface.txt")
GROUPS = {
    "": config.JobConfig,
    "model.": config.ModelConfig,
    "data.": config.DataConfig,
    "evaluator.": config.EvaluatorConfig,
    "tracking.": config.TrackingConfig,
}
GIVEN_BY_THE_APP = {
    "file",
    "trusted",
    "fetch",
    "task",
    "model",
    "class_names",
    "labelled",
    "split",
    "seed",
    "has_checkpoint",
    "test_set",
}
MADE_BY_THE_ENGINE = (he.extend.PredictionFile, he.extend.Sets)
MEMBERS = {
    Task: "lead headline output_kind complete_options",
    he.extend.Batch: "labelled prediction settle choose",
    he.extend.Confusion: "of",
    he.extend.Draw: "size mean total sum once",
    he.extend.Given: "batch",
    he.extend.PredictionFile: "source truth",
    he.extend.Predictions: "table named",
    he.extend.Rows: "take observed once",
    he.extend.Score: "exact",
    he.extend.Sets: "test rows table names named fitted under_shift",
    he.Result: "lead slice_gaps",
}


def arguments(name, function):
    yield name
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        default = parameter.default
        plain = isinstance(default, bool | int | float | str | tuple | None)
        where = f"{place}: " if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else ""
        yield f"{name}({where}{parameter.name}{f'={default!r}' if plain else ''})"


def python_names():
    for package in ("", ".extend", ".posthoc", ".training", ".temporal"):
        module = importlib.import_module(f"honesteval{package}")
        for name in module.__all__:
            value, name = getattr(module, name), f"he{package}.{name}"
            is_alias = not value.__module__.startswith("honesteval")
            is_error = inspect.isclass(value) and issubclass(value, Exception)
            if is_alias or is_error or value in MADE_BY_THE_ENGINE:
                yield name
                continue
            yield from arguments(name, value) if value is not he.Result else [name]
            if value in (he.Accumulator, he.Evaluator, he.Result, Task) or package == ".training":
                for method, function in vars(value).items():
                    if inspect.isfunction(function) and not method.startswith("_"):
                        yield from arguments(f"{name}.{method}", function)
    for kind in (he.Result, Score, Definition, Check, Comparison, Pair, Difference):
        yield from (f"{kind.__name__}.{field.name}" for field in dataclasses.fields(kind))


def members_for_authors():
    yield from (f"Task.{name}" for name in vars(Task)["__annotations__"])
    for kind, names in MEMBERS.items():
        for name in names.split():
            member, path = getattr(kind, name), f"{kind.__name__}.{name}"
            yield from arguments(path, member) if callable(member) else [path]


def config_keys():
    for prefix, group in GROUPS.items():
        yield from (f"key {prefix}{key}" for key in group.common_keys())
    for file in sorted(BUILT_IN.glob("*/**/*.yaml")):
        group = file.parent.relative_to(BUILT_IN).as_posix()
        yield f"config {group}={file.stem}"
        if group in targets.SOURCES:
            source = targets.source_named(group, yaml.safe_load(file.read_text())["source"])
            keys = set(inspect.signature(source).parameters) - GIVEN_BY_THE_APP
            yield from (f"config {group}={file.stem} {group}.{key}" for key in keys)
    yield from (f"check {code}" for code in CHECK_CODES)


def flags():
    for name in cli.COMMANDS:
        yield f"honesteval {name}"
        if name != "run":
            parser = argparse.ArgumentParser(add_help=False)
            importlib.import_module(f"honesteval.app.commands.{name}").configure(parser)
            yield from (f"honesteval {name} {flag}" for flag in parser._option_string_actions)


def surface():
    return {*python_names(), *members_for_authors(), *config_keys(), *flags()}


def test_nothing_public_goes_or_comes_by_accident():
    pinned, present = set(PINNED.read_text().splitlines()), surface()
    assert not pinned - present, "programs that use these would break"
    assert not present - pinned, "pin these, or make them private"


def test_no_task_is_left_unexported():
    exported = {
        v.name
        for v in map(he.__getattr__, he.__all__)
        if inspect.isclass(v) and issubclass(v, Task)
    }
    assert exported == {file.stem for file in BUILT_IN.glob("evaluator/*.yaml")}


def test_the_package_and_its_help_import_nothing_heavy():
    program = (
        "import sys, honesteval.app.cli; print(*{'torch', 'numpy', 'hydra'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


if __name__ == "__main__":
    before = PINNED.read_text().splitlines() if PINNED.exists() else []
    PINNED.write_text("\n".join(sorted({*before, *surface()})) + "\n")
