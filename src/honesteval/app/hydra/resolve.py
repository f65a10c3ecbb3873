"""A composed config as plain values: once to run with, and once without secrets to keep."""

import os
import re
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException
from omegaconf.resolvers import oc

from honesteval._utils.secrets import SHORTEST, is_secret, masked
from honesteval.core.batches import map_leaves
from honesteval.core.errors import InputError


def resolved(config: Any) -> Any:
    try:
        return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except MissingMandatoryValue as error:
        raise InputError(f"{error.full_key} is not set.\nAdd {error.full_key}=...") from error
    except OmegaConfBaseException as error:
        raise InputError(
            f"{error.full_key} cannot be resolved ({str(error).splitlines()[0]}).\n"
            "Correct the ${...} in it, or set the variable that it names."
        ) from error


def given_overrides(hydra_config: Any) -> list[str]:
    """As they were typed: read one by one, each `${...}` in them would be resolved."""
    words: Any = OmegaConf.to_container(hydra_config.overrides.task)
    # A sweeper hands them on to its jobs as $\{...\}.
    return [re.sub(r"\\([{}])", r"\1", word.lstrip("+")) for word in masked(words)]


def swept_keys(hydra_config: Any) -> list[str]:
    """The keys that a sweep gives several values, on the command line or in the sweeper."""
    sweeper: Any = OmegaConf.to_container(hydra_config.sweeper)
    typed: Any = OmegaConf.to_container(hydra_config.overrides.task)
    words = [*(f"{key}={value}" for key, value in (sweeper.get("params") or {}).items()), *typed]
    overrides = OverridesParser.create().parse_overrides(words)
    last = {override.get_key_element().lstrip("+"): override for override in overrides}
    return [key for key, override in last.items() if override.is_sweep_override()]


def without_environment(record: Any, config: DictConfig) -> Any:
    """`record` with the config's variables by name again, but for paths, which must stay usable."""
    names = set(re.findall(r"oc\.env:\s*(\w+)", str(OmegaConf.to_container(config))))
    values = {os.environ.get(name, ""): name for name in sorted(names)}
    hidden = [v for v in values if len(v) >= SHORTEST and not os.path.exists(v)]  # noqa: PTH110

    def restored(text: Any) -> Any:
        for value in hidden if isinstance(text, str) else ():
            text = text.replace(value, "${oc.env:" + values[value] + "}")
        return text

    return map_leaves(restored, record)


def recordable(config: DictConfig) -> dict[str, Any]:
    """Resolved, but for what comes from the environment, and with literal secrets masked."""

    def unresolved(name: str, *default: Any) -> str:
        shown = [] if is_secret(name) else ["null" if d is None else repr(d) for d in default]
        return "${oc.env:" + ",".join([name, *shown]) + "}"

    OmegaConf.register_new_resolver("oc.env", unresolved, replace=True)
    try:
        return masked(resolved(config))
    except InputError:  # another resolver needs the variable's real value
        return masked(OmegaConf.to_container(config))
    finally:
        OmegaConf.register_new_resolver("oc.env", oc.env, replace=True)
