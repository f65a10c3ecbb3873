"""Names for a job's model, data and run, by which people tell a sweep's jobs apart."""

from pathlib import Path
from typing import Any

from honesteval._utils.nested import merged
from honesteval.app.build.config import DataConfig, ModelConfig
from honesteval.app.build.targets import SOURCES

_SAYS_NOTHING_NEW = (
    "model",
    "model.name",
    "model.repo",
    "model.uri",
    "model.trust_checkpoint",
    "model.net._target_",
    "resume",
    "snapshot",
    "data",
    "data.name",
    "data.split",
    "data.path",
    "data.images",
    "data.masks",
    "data.dataset._target_",
    "data.text_column",
    "data.label_column",
)


def named(known: dict[str, Any], model: ModelConfig, data: DataConfig, net: Any) -> dict[str, Any]:
    """The provenance with its names. A config called `custom` or `arrays` names nothing."""
    choices = known.get("choices", {})
    chosen = {g: choices.get(g) for g in SOURCES if choices.get(g) not in SOURCES[g]}
    model_name = model.name or chosen.get("model") or known["model"].get("name")
    model_name = model_name or getattr(net, "__name__", type(net).__name__)
    file_name = Path(known["data"].get("path", "")).name
    data_name = data.name or chosen.get("data") or file_name or known["data"]["name"]
    version = known["model"].get("version")
    words = [model_name, version and f"v{version}", data_name, data.split]
    swept = known.get("sweep", {}).get("values", {})
    # The swept keys come first, since the end of a long name is cut off.
    for override in sorted(known.get("overrides", ()), key=lambda o: o.split("=")[0] not in swept):
        key, _, value = override.replace("'", "").partition("=")
        is_pattern = "${vars." in value  # the variable itself is shown
        if not key.startswith("tracking") and key not in _SAYS_NOTHING_NEW and not is_pattern:
            shown = value if value.startswith("[") else Path(value).name
            words.append(f"{key.rpartition('.')[2]}={shown}")
    name = " ".join(filter(None, words))[:120]
    return merged(
        {"name": name}, known, {"model": {"name": model_name}, "data": {"name": data_name}}
    )
