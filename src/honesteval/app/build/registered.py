"""Joins `model=mlflow` to the registry that has its files."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from honesteval._utils.nested import recorded
from honesteval.app.console import notice
from honesteval.engine.distributed import Ranks
from honesteval.tracking.registry import Registry


@dataclass(frozen=True)
class Fetcher:
    registry: Registry
    version: str | None = None  # what an alias named when the run was first made

    def __call__(self, uri: str, folder: Path) -> dict[str, Any]:
        ranks = Ranks.of_process()
        # Once for all ranks, since the alias may move between their requests.
        found = ranks.on_first(lambda: self.registry.find(uri, self.version))
        if self.version and found.alias and ranks.is_first:
            notice(f"using version {found.version}, which {uri} was when the run was started")
        self.registry.download(found, folder)
        # Most models that are not registered are called "model".
        mark = "" if found.version else f" {found.model_id or found.run_id:.10}"
        return {
            "name": found.name + mark,
            "version": found.version,
            "revision": found.version or found.model_id or found.run_id,
            "uri": uri,
            "alias": found.alias,
            "run_id": found.run_id,
            "model_id": found.model_id,
            "registry": found.store,
        }


def version_of_alias(earlier: Mapping[str, Any], saved_config: Mapping[str, Any]) -> str | None:
    """The version that an earlier run evaluated, if this one names its model by the same alias."""
    is_same = recorded(earlier, "config.model.uri") == recorded(saved_config, "model.uri")
    by_alias = recorded(earlier, "model.alias") is not None
    return recorded(earlier, "model.version") if is_same and by_alias else None
