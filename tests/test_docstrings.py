"""Every public name says what it is and what it takes, with an example that runs."""

import doctest
import importlib
import inspect
import re

import numpy as np
import pytest
import torch

import honesteval as he


def public_names():
    for package in ("", ".extend", ".posthoc", ".temporal", ".training"):
        module = importlib.import_module(f"honesteval{package}")
        for name in module.__all__:
            # Aliases of types, such as Fields, can have no docstring.
            if getattr(module, name).__module__.startswith("honesteval"):
                yield f"honesteval{package}", name
    yield "honesteval.training", "LightningCallback"


@pytest.fixture(params=public_names(), ids=".".join)
def public(request):
    package, name = request.param
    if name == "LightningCallback":
        pytest.importorskip("lightning")
    return getattr(importlib.import_module(package), name)


@pytest.mark.filterwarnings("ignore::honesteval.EvaluationWarning")
def test_its_example_runs(public, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    names = {"he": he, "np": np, "torch": torch, "__name__": __name__}
    example = doctest.DocTestParser().get_doctest(public.__doc__, names, public.__name__, None, 0)
    assert example.examples
    report = []
    assert not doctest.DocTestRunner().run(example, out=report.append).failed, "".join(report)


def test_each_name_is_listed_where_the_api_page_looks_for_it():
    for package, name in public_names():
        assert name in dir(importlib.import_module(package)) or name == "LightningCallback"


def test_its_arguments_are_described(public):
    if inspect.isclass(public) and issubclass(public, Exception):
        pytest.skip("users catch it, and give it no arguments")
    arguments = set(inspect.signature(public).parameters)
    if isinstance(public, type(he.temporal.Stimulus)):  # whose metaclass takes any keyword
        arguments = set(public.__dataclass_fields__)
    entries = re.findall(r"^ +([*\w, ]+): ", public.__doc__, re.MULTILINE)
    described = set(re.findall(r"\w+", " ".join(entries)))
    assert not {name for name in arguments - described if not name.startswith("_")}
