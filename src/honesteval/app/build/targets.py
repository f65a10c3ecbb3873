"""Finding the code that a config names: ours by `source`, the user's by `_target_`."""

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

import hydra.errors
import hydra.utils

import honesteval.examples
from honesteval.core.errors import InputError, unknown

SOURCES = {
    "model": {
        **dict.fromkeys(("custom", "hf_text", "hf_image", "timm"), "models.networks"),
        "torchvision": "models.torchvision_models",
        "exported": "models.exported.loading",
        "mlflow": "models.mlflow_models",
    },
    "data": {
        "custom": "data.datasets",
        "arrays": "data.datasets",
        "image_folder": "data.pictures",
        "mask_folder": "data.mask_folder",
        "hf_dataset": "data.hf_dataset",
        "coco": "data.coco",
        "conll": "data.conll",
        "text_table": "data.text",
    },
}


def source_named(group: str, name: str) -> Callable[..., Any]:
    if name in SOURCES[group]:
        return getattr(importlib.import_module(f"honesteval.sources.{SOURCES[group][name]}"), name)
    examples = [module.name for module in pkgutil.iter_modules(honesteval.examples.__path__)]
    module = importlib.import_module(f"honesteval.examples.{name}") if name in examples else None
    if not hasattr(module, group):
        raise unknown(f"{group}.source", name, SOURCES[group])
    return getattr(module, group)


def built(value: Any, key: str) -> Any:
    """What a node with a `_target_` makes; anything else stays as it is."""
    if not isinstance(value, Mapping) or "_target_" not in value:
        return value
    try:
        return hydra.utils.instantiate(dict(value), _convert_=value.get("_convert_", "all"))
    except hydra.errors.InstantiationException as error:
        raise _not_built(key, value["_target_"], error) from error


def function(value: Any, key: str) -> Any:
    """A function by its dotted name, or by a node with a `_target_` and its fixed arguments."""
    if isinstance(value, str):
        value = {"_target_": value}
    if not isinstance(value, Mapping) or "_target_" not in value:
        return value
    found = built({**value, "_partial_": True}, key)
    if isinstance(found.func, type) and not value.get("_partial_"):
        return built(value, key)  # a class: its instance is what is called
    return found if found.args or found.keywords else found.func


def located(target: str, key: str) -> Any:
    """The class or function itself."""
    return built({"_target_": target, "_partial_": True}, key).func


def _not_built(key: str, target: str, error: Exception) -> InputError:
    cause: BaseException = error
    while cause.__cause__ is not None and not isinstance(cause, InputError):
        cause = cause.__cause__
    if isinstance(cause, InputError):
        return cause
    remedy = f"Check the arguments beside {key}._target_."
    if "Error locating target" in str(error):
        remedy = "Give a dotted name that imports from the working directory or the environment."
    reason = f"{type(cause).__name__}: {' '.join(str(cause).split())[:300]}"
    return InputError(f"{key}._target_={target} could not be built ({reason}).\n{remedy}")
