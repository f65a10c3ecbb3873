"""From the `data` group to loaders: the test set's, and those of the further sets."""

import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset, Subset

from honesteval.app.build.config import DataConfig, call_source
from honesteval.app.build.further_sets import further_sets, run_arguments
from honesteval.app.build.targets import built, function, located, source_named
from honesteval.core.batches import split
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed, unknown
from honesteval.core.options import build, stable_repr
from honesteval.core.predictions.hashing import sample_uniforms
from honesteval.core.predictions.store import TEST
from honesteval.engine.loading.description import describe_dataset
from honesteval.sources.class_names import candidates, match_classes, numbered_otherwise
from honesteval.sources.data.corruptions import corrupted
from honesteval.sources.data.datasets import collate_any_size, collate_objects
from honesteval.sources.data.preprocessing import Preprocessing
from honesteval.sources.data.transforms import InOwnPixels, Transformed
from honesteval.sources.parts import ANY_TASK, DataParts, ForTask, ModelParts


@dataclass(frozen=True)
class Data:
    """Builds the sets of one job."""

    model: ModelParts
    seed: int
    task: ForTask = ANY_TASK
    _renamed: list[list[str]] = field(default_factory=list)  # the test set's own classes

    def parts(
        self,
        config: DataConfig,
        key: str = "data",
        labelled: bool = True,
        test_set: DataParts | None = None,
    ) -> DataParts:
        if "_target_" in config.options:
            config = replace(config, options={"dataset": config.options})
        reads_labels = labelled or config.keep_classes is not None
        offered = {
            "model": self.model,
            "class_names": config.class_names,
            "labelled": reads_labels,
            "revision": config.revision,
            "test_set": test_set,
        }
        options = {name: built(value, f"{key}.{name}") for name, value in config.options.items()}
        with _minding_quotes(config.class_names):
            parts: DataParts = call_source(
                source_named("data", config.source),
                replace(config, options=options),
                key,
                {**offered, "split": config.split or "test", "seed": self.seed, "task": self.task},
            )
        if key == "data":
            _doubt_split(config, key)
            self._doubt_other_order(config.class_names)
            self._doubt_label_zero(config)
        if labelled and parts.class_names:
            self._hold_numbering(list(parts.class_names), config, key)
        parts.class_names = config.class_names or parts.class_names
        parts.record = {**describe_dataset(parts.dataset)["data"], **parts.record}
        if key == "data" and not config.sample_weight and "sample_weight" in parts.columns:
            doubt(
                "unweighted-samples",
                "the data's column 'sample_weight' was not used, so every sample counts alike. "
                "If it holds sample weights, set data.sample_weight=sample_weight.",
            )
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

    def _doubt_other_order(self, declared: Sequence[str] | None) -> None:
        """A table's label columns are easily typed in its own order, and not in the model's."""
        if self.task.target_kind not in ("labels", "tags") or not (declared and self.model.labels):
            return
        matches = candidates(declared, self.model.labels)
        if any(match and at not in match for at, match in enumerate(matches)):
            doubt(
                "ambiguous-classes",
                f"data.class_names says that the model's outputs are {listed(declared, 10)}, and "
                f"the model says {listed(self.model.labels, 10)}. Unless the model is wrong, give "
                "them in its order, or leave them out.",
            )

    def _doubt_label_zero(self, config: DataConfig) -> None:
        if self.model.skips_label_zero and config.options.get("label_map") is None:
            doubt(
                "ambiguous-classes",
                "the model's image processor says do_reduce_labels: in its training masks, 0 was "
                "void and 1 its first class. These masks were scored as they are. Set "
                "data.label_map=reduce_zero; or 'data.label_map={}' if their 0 is that class. A "
                "dataset of your own must renumber them itself.",
            )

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
        doubt(
            "ambiguous-classes",
            f"{cause}. The numbers are wrong unless its labels already follow data.class_names.",
        )

    def loader(self, parts: DataParts, config: DataConfig) -> DataLoader[Any]:
        dataset = parts.dataset
        if config.stimulus is not None:
            from honesteval.temporal.stimuli import from_config

            dataset = from_config(dataset, config.stimulus, self.seed)
        if config.collate and "_target_" not in config.collate:
            raise InputError("data.collate names no function.\nSet data.collate._target_.")
        collate = function(config.collate, "data.collate") or parts.collate or self.model.collate
        usual = collate_objects if self.task.target_kind == "objects" else collate_any_size
        return DataLoader(
            dataset,
            config.batch_size,
            num_workers=config.num_workers,
            collate_fn=collate or parts.plain_collate or usual,
        )

    def further(self, config: DataConfig, test: DataParts, roles: Sequence[str]) -> dict[str, Any]:
        """The arguments of `Evaluator.run` beyond the test loader; `roles` are the task's."""
        if test.class_names and not self.model.labels:
            # Left to itself, a set that lacks a class would number the others differently.
            config = replace(config, class_names=list(test.class_names))
        loaders: dict[str, DataLoader[Any]] = {}
        column = config.groups or test.default_groups
        groups = {TEST: _column(test, column)} if column else {}
        severities = {}
        for other in further_sets(config, roles):
            is_scored = other.name.startswith("shift")
            parts = self.parts(other.config, other.key, other.is_labelled, test)
            if is_scored and test.category_of_label is not None and parts.categories is None:
                raise InputError(
                    f"{other.key} is labelled as the model is, and the test set by the ids of its "
                    "categories.\nGive both as COCO files, or evaluate it in a run of its own."
                )
            loaders[other.name] = self.loader(parts, other.config)
            column = other.config.groups or (parts.default_groups if TEST in groups else None)
            if column and ("groups" in other.given or column in parts.columns):
                groups[other.name] = _column(parts, column)
            if other.config.severity is not None:
                severities[other.name] = other.config.severity
            if "split" in other.given:
                _doubt_split(other.config, other.key)
        for name, (loader, level) in self._corrupted(config, test).items():
            loaders[name], severities[name] = loader, level
        arguments = run_arguments(loaders, groups, severities, config.severity)
        if config.sample_weight:
            arguments["sample_weight"] = _column(test, config.sample_weight)
        if config.metadata:
            arguments["metadata"] = {name: _column(test, name) for name in _list(config.metadata)}
        return arguments

    def _corrupted(self, config: DataConfig, test: DataParts) -> dict[str, tuple[Any, int]]:
        """A loader and its severity for each corrupted copy of the test set."""
        copies = {}
        for kind in _list(config.corruptions or []):
            for level in _list(config.severities):
                parts = replace(test, dataset=corrupted(test, kind, level, self.seed))
                copies[f"shift/{kind}{level}"] = self.loader(parts, config), level
        return copies

    def _select(self, parts: DataParts, config: DataConfig, key: str) -> None:
        if config.keep_classes is None and config.limit is None:
            return
        total = len(parts.dataset)
        kept = np.arange(total)
        if config.keep_classes is not None and self.task.target_kind != "value":
            raise InputError(f"{key}.keep_classes needs one class a sample.\nLeave it out.")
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
        named = [
            config.groups or parts.default_groups,
            config.sample_weight,
            *_list(config.metadata),
        ]
        used = [name for name in named if name]
        if key != "data":  # it inherits the name of the test set's groups, and may lack them
            used = [name for name in used if name in parts.columns]
        parts.columns = {name: np.asarray(_column(parts, name))[kept] for name in used}
        parts.record["selection"] = {
            "keep_classes": config.keep_classes,
            "limit": config.limit,
            "seed": self.seed,
            "of": total,
        }

    def _transform(self, parts: DataParts, config: DataConfig, key: str) -> None:
        item = parts.dataset[0]
        has_objects = self.task.target_kind == "objects"
        if config.transform is None:
            if not isinstance(split(item)[0], Image.Image) or config.collate or parts.collate:
                return
            transform = self.model.transform or (Preprocessing() if has_objects else None)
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
        if has_objects:
            parts.dataset = InOwnPixels(parts.dataset, transform)
            parts.dataset.refuse_moving(item)
        else:
            parts.dataset = Transformed(parts.dataset, transform)
            parts.dataset.doubt_alignment(item)
        steps = [parts.record.get("transform"), stable_repr(transform)]
        parts.record["transform"] = "; ".join(step for step in steps if step)


@contextmanager
def _minding_quotes(class_names: Sequence[str] | None) -> Iterator[None]:
    """By now, `007` has become "7", and only the mismatch that follows can show it."""
    try:
        yield
    except InputError as error:
        numbers = [name for name in class_names or () if re.fullmatch(r"[\d.]+", name)]
        if not numbers or "class" not in str(error):
            raise
        raise InputError(
            f"{error} data.class_names was read as {listed(numbers)}: to keep leading or "
            "trailing zeros, quote each name, as in ['007', '010']."
        ) from error


def _made_or_named(node: Mapping[str, Any], key: str) -> Any:
    """A `_target_` may be the transform itself, or a function that makes one."""
    target = function(node, key)
    try:
        inspect.signature(target).bind()
    except (TypeError, ValueError):
        return target
    return target() if inspect.isfunction(getattr(target, "func", target)) else target


def _doubt_split(config: DataConfig, key: str) -> None:
    """For a user's dataset, `split` is only a name, and may not be that of what was read."""
    node = config.options.get("dataset", config.options)
    if config.split is None or not isinstance(node, Mapping) or "_target_" not in node:
        return
    try:
        default = inspect.signature(located(node["_target_"], key)).parameters["split"].default
    except (KeyError, ValueError):  # it takes no split, or shows no signature
        default = None
    read = node.get("split", default)
    if isinstance(read, str) and read[:3].lower() != config.split[:3].lower():  # val, validation
        doubt(
            "ambiguous-split",
            f"{key}.split={config.split} only names the set, and the dataset was built with "
            f"split={read}. To choose what is read, set {key}.dataset.split.",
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
