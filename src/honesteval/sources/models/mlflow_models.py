"""`model=mlflow`: from the folder that MLflow wrote to a network, without MLflow's own loaders."""

import importlib
import pkgutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import yaml

from honesteval._utils.files import file_sha256
from honesteval._utils.nested import merged
from honesteval.core.errors import InputError, listed
from honesteval.sources.models.exported.loading import load_exported, untrusted
from honesteval.sources.models.file_formats import exported_format
from honesteval.sources.parts import ModelParts

# Puts the files of the model with this URI into a folder, and returns what to record of it.
Fetch = Callable[[str, Path], dict[str, Any]]
_LOG_AGAIN = "Log the model again with mlflow.pytorch.log_model or mlflow.onnx.log_model."


def mlflow(uri: str, fetch: Fetch, trusted: bool) -> ModelParts:
    with tempfile.TemporaryDirectory(prefix="honesteval-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch)
        record = fetch(uri, folder)
        file, code = _network_and_code(folder, uri)
        with _imported_from(code if trusted else None):
            if kind := exported_format(file):
                parts = load_exported(file, kind, trusted, uri)
            else:
                parts = _unpickled(file, trusted, uri)
    # The copy is gone, so its path would say nothing.
    parts.record = merged(parts.record, {"model": record, "checkpoint": {"path": None}})
    return parts


def _network_and_code(folder: Path, uri: str) -> tuple[Path, Path | None]:
    try:
        flavours = dict(yaml.safe_load((folder / "MLmodel").read_bytes())["flavors"])
        if "pytorch" in flavours:
            flavour = flavours["pytorch"]
            names = [f"{flavour['model_data']}/model.{suffix}" for suffix in ("pth", "pt2")]
        elif "onnx" in flavours:
            flavour = flavours["onnx"]
            names = [flavour["data"]]
        else:
            raise InputError(
                f"{uri} has the flavours {listed(flavours)}, and only pytorch and onnx are read.\n"
                "Log it in one of those, or save its predictions and use `honesteval score`."
            )
        files = [_inside(folder, name, uri) for name in names]
        code = _inside(folder, flavour["code"], uri) if flavour.get("code") else None
    except InputError:
        raise
    except (OSError, yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        found = listed(sorted(file.name for file in folder.iterdir())) or "no files"
        raise InputError(
            f"{uri} has no readable MLmodel file; it holds {found}.\n{_LOG_AGAIN}"
        ) from error
    for file in files:
        if file.is_file():
            return file, code
    raise InputError(f"{uri} lacks its file {' or '.join(names)}.\n{_LOG_AGAIN}")


def _inside(folder: Path, name: str, uri: str) -> Path:
    if not (folder / name).resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{uri} names {name}, which is outside its folder.\n{_LOG_AGAIN}")
    return folder / name


def _unpickled(file: Path, trusted: bool, uri: str) -> ModelParts:
    if not trusted:
        raise untrusted(uri, "a pickled network")
    try:
        net = torch.load(file, map_location="cpu", weights_only=False)
    except MemoryError:
        raise
    except Exception as error:  # a pickle runs its classes' own code
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        raise InputError(
            f"{uri} cannot be unpickled ({cause}).\nRun where the network's classes can be "
            "imported, with the packages that logged it; or log it with code_paths."
        ) from error
    if not isinstance(net, torch.nn.Module):
        raise InputError(f"{uri} holds a {type(net).__name__}, not a network.\n{_LOG_AGAIN}")
    record = {"model": {"format": "pickle"}, "checkpoint": {"sha256": file_sha256(file)}}
    return ModelParts(net, pretrained=True, record=record)


@contextmanager
def _imported_from(code: Path | None) -> Iterator[None]:
    """The code that was logged with a model, for the time of its loading alone.

    Left in `sys.modules`, one version's classes would run the next version's weights in a sweep,
    and stand in for the user's dataset where that is in the same package.
    """
    if code is None:
        yield
        return
    packages = {module.name for module in pkgutil.iter_modules([str(code)])}
    packages |= {inner.name for inner in code.glob("*/")}  # those without an __init__.py

    def take_out() -> dict[str, Any]:
        names = [name for name in sys.modules if name.partition(".")[0] in packages]
        return {name: sys.modules.pop(name) for name in names}

    before = take_out()
    sys.path.insert(0, str(code))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(code))
        take_out()
        sys.modules.update(before)
