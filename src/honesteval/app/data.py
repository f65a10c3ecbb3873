"""From the `data` group to loaders: the test set's, and those of the further sets."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset, Subset

from honesteval.app.config import DataConfig, call_source
from honesteval.app.targets import built, function, source_named
from honesteval.core.batches import split
from honesteval.core.errors import InputError, listed, unknown, warn
from honesteval.core.hashing import sample_uniforms
from honesteval.core.options import build, stable_repr
from honesteval.engine.describing import describe_dataset
from honesteval.sources.class_names import match_classes, numbered_otherwise
from honesteval.sources.datasets import Transformed, collate_any_size
from honesteval.sources.parts import DataParts, ModelParts
from honesteval.sources.pictures import Preprocessing

_ROLES = ("pretrain", "train", "calibration", "ood", "shift")
_UNLABELLED = ("ood", "pretrain")
_KEPT_ACROSS_SOURCES = ("batch_size", "num_workers", "transform", "class_names", "stimulus")


@dataclass(frozen=True)
class Data:
    """Builds the sets of one job."""

    model: ModelParts
    seed: int
    _renamed: list[list[str]] = field(default_factory=list)  # the test set's own classes

    def parts(self, config: DataConfig, key: str = "data", labelled: bool = True) -> DataParts:
        if "_target_" in config.options:
            config = replace(config, options={"dataset": config.options})
        reads_labels = labelled or config.keep_classes is not None
        offered = {"model": self.model, "class_names": config.class_names, "labelled": reads_labels}
        options = {name: built(value, f"{key}.{name}") for name, value in config.options.items()}
        parts: DataParts = call_source(
            source_named("data", config.source),
            replace(config, options=options),
            key,
            {**offered, "split": config.split or "test", "seed": self.seed},
        )
        if labelled and parts.class_names:
            self._hold_numbering(list(parts.class_names), config, key)
        parts.class_names = config.class_names or parts.class_names
        parts.record = {**describe_dataset(parts.dataset)["data"], **parts.record}
        if not isinstance(parts.dataset, IterableDataset):
            if len(parts.dataset) == 0:
                raise InputError(f"the {key} set is empty.\nName one that has samples.")
            self._select(parts, config, key)
            self._transform(parts, config, key)
        elif config.limit or config.keep_classes or config.transform:
            raise InputError(
                f"{key}.limit, keep_classes and transform need a dataset with an index.\n"
                "Do that inside the iterable dataset."
            )
        return parts

    def _hold_numbering(self, own: list[str], config: DataConfig, key: str) -> None:
        known = config.class_names or self.model.labels
        if own in self._renamed or not known or not numbered_otherwise(own, known):
            return
        cause = (
            f"the {key} set numbers its classes as {listed(own, 10)}, and the evaluation as "
            f"{listed(known, 10)}"
        )
        if key != "data" or not config.class_names:
            raise InputError(
                f"{cause}.\nGive the dataset the same classes and labels; for pictures, "
                "data=image_folder matches them by name."
            )
        self._renamed.append(own)  # a target_transform may have renumbered its labels
        warn(f"{cause}. The numbers are wrong unless its labels already follow data.class_names.")

    def loader(self, parts: DataParts, config: DataConfig) -> DataLoader[Any]:
        dataset = parts.dataset
        if config.stimulus is not None:
            from honesteval.temporal.stimuli import from_config

            dataset = from_config(dataset, config.stimulus, self.seed)
        collate = function(config.collate, "data.collate") or parts.collate or self.model.collate
        return DataLoader(
            dataset,
            config.batch_size,
            num_workers=config.num_workers,
            collate_fn=collate or collate_any_size,
        )

    def further(self, config: DataConfig, test: DataParts, roles: Sequence[str]) -> dict[str, Any]:
        """The arguments of `Evaluator.run` beyond the test loader; `roles` are the task's."""
        arguments: dict[str, Any] = {"severity": config.severity}
        if test.class_names and not self.model.labels:
            # Left to itself, a set that lacks a class would number the others differently.
            config = replace(config, class_names=list(test.class_names))
        for role in _ROLES:
            if (node := getattr(config, role)) is None:
                continue
            # An OOD set's labels are no classes, and a search for overlap needs the whole set.
            base = replace(
                config,
                keep_classes=None if role in _UNLABELLED else config.keep_classes,
                limit=config.limit if role in roles else None,
            )
            if role in ("ood", "shift") and _names_sets(node, config):
                arguments[role] = {
                    name: self._other(base, own, f"data.{role}.{name}", role)
                    for name, own in node.items()
                }
            else:
                arguments[role] = self._other(base, node, f"data.{role}", role)
        if config.corruptions:
            self._corrupt(arguments, config, test)
        if config.groups:
            arguments["groups"] = _column(test, config.groups)
        if config.metadata:
            arguments["metadata"] = {name: _column(test, name) for name in _list(config.metadata)}
        return arguments

    def _other(self, config: DataConfig, node: Any, key: str, role: str) -> DataLoader[Any]:
        if isinstance(node, str):
            if "split" not in _parameters(config):
                raise InputError(
                    f"{key}={node} names a split, and data={config.source} has none.\n"
                    f"Give what differs from the test set, such as {key}.path=..."
                )
            node = {"split": node}
        inherited = {name: getattr(config, name) for name in _KEPT_ACROSS_SOURCES}
        if node.get("source", config.source) == config.source:
            inherited = {
                **{name: getattr(config, name) for name in config.common_keys()},
                **config.options,
            }
        for name, value in node.items():
            old = inherited.get(name)
            both = isinstance(old, dict) and isinstance(value, dict) and "_target_" not in value
            inherited[name] = {**old, **value} if both else value  # type: ignore[dict-item]
        own = DataConfig.of({**inherited, "groups": None, "metadata": None}, key)
        return self.loader(self.parts(own, key, labelled=role not in _UNLABELLED), own)

    def _corrupt(self, arguments: dict[str, Any], config: DataConfig, test: DataParts) -> None:
        from honesteval.sources.corruptions import corrupted

        shift = arguments.get("shift", {})
        severity = {} if config.severity is None else config.severity
        shift = shift if isinstance(shift, dict) else {"given": shift}
        severity = dict(severity) if isinstance(severity, dict) else dict.fromkeys(shift, severity)
        for kind in _list(config.corruptions):
            for level in _list(config.severities):
                parts = replace(test, dataset=corrupted(test, kind, level, self.seed))
                shift[f"{kind}{level}"] = self.loader(parts, config)
                severity[f"{kind}{level}"] = level
        arguments.update(shift=shift, severity=severity)

    def _select(self, parts: DataParts, config: DataConfig, key: str) -> None:
        if config.keep_classes is None and config.limit is None:
            return
        total = len(parts.dataset)
        kept = np.arange(total)
        if config.keep_classes is not None:
            names = parts.class_names or self.model.labels
            if not names and not all(isinstance(wanted, int) for wanted in config.keep_classes):
                raise InputError(
                    f"{key}.keep_classes names classes, and neither the data nor the model does.\n"
                    "Give their indices, or set data.class_names."
                )
            classes = [
                wanted if isinstance(wanted, int) else match_classes([wanted], names, "classes")[0]
                for wanted in config.keep_classes
            ]
            labels = parts.labels
            if labels is None:
                labels = [int(split(parts.dataset[index])[1]) for index in range(total)]
            if np.size(labels) != total or not (found := np.isin(np.ravel(labels), classes)).any():
                raise InputError(
                    f"{key}.keep_classes={config.keep_classes} keeps no sample.\n"
                    "Name classes that are the label of some."
                )
            kept = kept[found]
        if config.limit is not None:
            kept = np.sort(kept[np.argsort(sample_uniforms(kept, self.seed))[: config.limit]])
        parts.dataset = Subset(parts.dataset, kept.tolist())
        parts.labels = None if parts.labels is None else np.asarray(parts.labels)[kept]
        used = filter(None, [config.groups, *_list(config.metadata)])
        parts.columns = {name: np.asarray(_column(parts, name))[kept] for name in used}
        parts.record["selection"] = {
            "keep_classes": config.keep_classes,
            "limit": config.limit,
            "seed": self.seed,
            "of": total,
        }

    def _transform(self, parts: DataParts, config: DataConfig, key: str) -> None:
        item = parts.dataset[0]
        if config.transform is None:
            if not isinstance(split(item)[0], Image.Image) or config.collate or parts.collate:
                return
            transform = self.model.transform
            if transform is None:
                raise InputError(
                    "the model brings no preprocessing for pictures.\nSet data.transform as in "
                    "training: its size, crop, mean and std, or a _target_."
                )
        elif "_target_" in config.transform:
            transform = _made_or_named(config.transform, f"{key}.transform")
        else:
            transform = build(Preprocessing, config.transform, f"{key}.transform")
        if not isinstance(item, tuple | list):
            raise InputError(
                f"{key}.transform needs (input, target) items.\nTransform inside the dataset."
            )
        parts.dataset = Transformed(parts.dataset, transform)
        steps = [parts.record.get("transform"), stable_repr(transform)]
        parts.record["transform"] = "; ".join(step for step in steps if step)


def _made_or_named(node: Mapping[str, Any], key: str) -> Any:
    """A `_target_` may be the transform itself, or a function that makes one."""
    target = function(node, key)
    try:
        inspect.signature(target).bind()
    except (TypeError, ValueError):
        return target
    return target() if inspect.isfunction(getattr(target, "func", target)) else target


def _parameters(config: DataConfig) -> list[str]:
    return list(inspect.signature(source_named("data", config.source)).parameters)


def _names_sets(node: Any, config: DataConfig) -> bool:
    keys = {*config.common_keys(), *_parameters(config), "_target_"}
    return isinstance(node, dict) and all(
        name not in keys and isinstance(value, dict | str) for name, value in node.items()
    )


def _column(parts: DataParts, name: str) -> Any:
    if not parts.columns:
        raise InputError(
            f"the data has no column {name!r}, nor any other.\nAdd it to the table or the array "
            "file, or give a custom dataset a dict of `columns`."
        )
    if name not in parts.columns:
        raise unknown("column", name, parts.columns)
    return parts.columns[name]


def _list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
