"""Datasets that show each image of another dataset over time."""

import dataclasses
import importlib
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Literal

import numpy as np
import torch
from annotated_types import Ge, Interval
from numpy.random import PCG64, RandomState
from torch.utils.data import Dataset, IterableDataset, Subset

from honesteval.core import batches
from honesteval.core.arrays import key_column, to_numpy
from honesteval.core.errors import InputError, unknown
from honesteval.core.options import Seed, to_spec, validate
from honesteval.core.predictions.hashing import sample_seeds
from honesteval.temporal import noise
from honesteval.temporal.measures import IDLE, VOID
from honesteval.temporal.parameters import ALIASES

Steps = Annotated[int, Ge(0)]
_STIMULI: dict[str, type["Stimulus"]] = {}


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower())).removeprefix("stimulus")


class _TakesAliases(type):
    def __call__(cls, dataset: Any, **options: Any) -> Any:
        own = {field.name for field in dataclasses.fields(cls)}  # type: ignore[arg-type]
        spelt: dict[str, str] = {}
        for key in options:
            name = key if key in own or ALIASES.get(key) not in own else ALIASES[key]
            if name in spelt:
                raise InputError(f"{spelt[name]} and {key} are the same option.\nGive one of them.")
            if name not in own:
                raise unknown(f"option of {cls.__name__}", key, sorted(own - {"dataset"}))
            spelt[name] = key
        return super().__call__(dataset, **{name: options[key] for name, key in spelt.items()})


@dataclass(frozen=True, eq=False)
class Stimulus(Dataset[Any], metaclass=_TakesAliases):
    """A dataset that shows each image of another over time; the base of every stimulus.

    An item is `dsteps` inputs and labels. A void step has input 0 and label -1. A subclass
    overrides `schedule`, `frames` or both, and is known to configs by its name.

    Args:
        dataset: One of (image, label) items.
        dsteps: The number of steps.
        idle: Void steps that the model gets first, and that are not recorded.
        seed: With a sample's id or index, it decides the sample's noise.

    Example:
        >>> class Blink(he.temporal.Stimulus):
        ...     def schedule(self):
        ...         return [step % 2 == 0 for step in range(self.dsteps)]
        >>> inputs, labels = Blink([(torch.ones(1, 2, 2), 7)], dsteps=4)[0]
        >>> labels.tolist()
        [7, -1, 7, -1]
    """

    dataset: Any = dataclasses.field(repr=False)
    _: KW_ONLY
    dsteps: Annotated[int, Ge(1)] = 20
    idle: Steps = 0
    seed: Seed = 0

    def __init_subclass__(cls) -> None:
        _STIMULI[_plain(cls.__name__)] = cls

    def __post_init__(self) -> None:
        validate(self)
        if isinstance(self.dataset, IterableDataset) or not hasattr(self.dataset, "__getitem__"):
            raise InputError(
                f"a stimulus was given a {type(self.dataset).__name__}.\n"
                "Give a dataset of (image, label) items, with the DataLoader around the stimulus."
            )
        if (needed := len(self.schedule())) > self.dsteps:
            raise InputError(
                f"{self!r} takes {needed} steps, and dsteps is {self.dsteps}.\n"
                f"Raise dsteps to {needed} or more, or shorten the stimulus."
            )

    def schedule(self) -> list[bool]:
        """Whether the image is shown, from step 0 on. Void steps fill the rest."""
        return [True] * self.dsteps

    def frames(self, image: torch.Tensor, count: int, random: RandomState) -> torch.Tensor:
        """The input at the `count` steps that show it, or one for all; `random` is the sample's."""
        return image

    @property
    def stimulus(self) -> dict[str, Any]:
        """What a run records of it."""
        options = {key: value for key, value in vars(self).items() if key != "dataset"}
        return {"name": type(self).__name__, **to_spec(options)}

    @property
    def transform(self) -> Any:
        return getattr(self.dataset, "transform", None)

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        item = self.dataset[index]
        image, label = _image_and_label(item, index)
        own_id = batches.find(item, [batches.ID_KEY])
        sample = _index_in_whole(self.dataset, index) if own_id is None else own_id
        # RandomState, unlike Generator, gives the same numbers in every NumPy version.
        seed = sample_seeds(key_column([sample], "the item's id"), self.seed)[0]
        shown = np.flatnonzero(self.schedule()).tolist()
        inputs = image.new_zeros((self.dsteps, *image.shape))
        labels = torch.full((self.dsteps,), VOID)
        if shown:
            frames = self.frames(image, len(shown), RandomState(PCG64(seed)))
            inputs[shown] = frames.to(image.dtype).to(image.device)  # in turn: MPS has no float64
            labels[shown] = label
        notes = {IDLE: self.idle or None, batches.ID_KEY: own_id}
        notes = {key: value for key, value in notes.items() if value is not None}
        return (inputs, labels, notes) if notes else (inputs, labels)


@dataclass(frozen=True, eq=False, kw_only=True)
class StimulusRepetition(Stimulus):
    """Shows the image at every step.

    Args:
        dataset, dsteps, idle, seed: As for `Stimulus`.

    Example:
        >>> images = [(torch.ones(1, 2, 2), 7)]
        >>> inputs, labels = he.temporal.StimulusRepetition(images, dsteps=3)[0]
        >>> labels.tolist()
        [7, 7, 7]
    """


@dataclass(frozen=True, eq=False, kw_only=True)
class StimulusDuration(Stimulus):
    """Shows the image once, between void steps.

    Args:
        dataset, dsteps, idle, seed: As for `Stimulus`.
        stim: For how many steps it is shown.
        intro: How many void steps come first.

    Example:
        >>> images = [(torch.ones(1, 2, 2), 7)]
        >>> inputs, labels = he.temporal.StimulusDuration(images, dsteps=5, stim=2)[0]
        >>> labels.tolist()
        [-1, 7, 7, -1, -1]
    """

    stim: Steps = 5
    intro: Steps = 1

    def schedule(self) -> list[bool]:
        return [False] * self.intro + [True] * self.stim


@dataclass(frozen=True, eq=False, kw_only=True)
class StimulusInterval(StimulusDuration):
    """Shows the image twice, with a gap.

    Args:
        dataset, dsteps, idle, seed, stim, intro: As for `StimulusDuration`.
        interval: How many void steps lie between the two.

    Example:
        >>> images = [(torch.ones(1, 2, 2), 7)]
        >>> inputs, labels = he.temporal.StimulusInterval(images, dsteps=6, stim=1, interval=2)[0]
        >>> labels.tolist()
        [-1, 7, -1, -1, 7, -1]
    """

    interval: Steps = 2

    def schedule(self) -> list[bool]:
        return super().schedule() + [False] * self.interval + [True] * self.stim


@dataclass(frozen=True, eq=False, kw_only=True)
class StimulusContrast(StimulusDuration):
    """Shows the image once, at another contrast.

    Args:
        dataset, dsteps, idle, seed, stim, intro: As for `StimulusDuration`.
        contrast: What the normalised input is multiplied by.

    Example:
        >>> images = [(torch.ones(1, 2, 2), 7)]
        >>> inputs, labels = he.temporal.StimulusContrast(images, contrast=0.25)[0]
        >>> inputs.max().item()
        0.25
    """

    contrast: Annotated[float, Interval(gt=-np.inf, lt=np.inf)] = 1.0

    def frames(self, image: torch.Tensor, count: int, random: RandomState) -> torch.Tensor:
        return image * self.contrast


@dataclass(frozen=True, eq=False, kw_only=True)
class StimulusNoise(StimulusDuration):
    """Shows the image once, with noise added.

    Args:
        dataset, dsteps, idle, seed, stim, intro: As for `StimulusDuration`.
        noise_type: "gaussian", "uniform", "saltpepper", "poisson" or "phasescrambled".
        ssnr: The signal's share of the variances of signal and noise.
        temporal_mode: "static" keeps one noise for all steps; "dynamic" draws it anew for each.

    Example:
        >>> images = [(torch.rand(1, 8, 8), 7)]
        >>> inputs, labels = he.temporal.StimulusNoise(images, temporal_mode="dynamic")[0]
        >>> torch.equal(inputs[1], inputs[2])
        False
    """

    noise_type: str = "gaussian"
    ssnr: Annotated[float, Interval(gt=0, le=1)] = 0.5
    temporal_mode: Literal["static", "dynamic"] = "static"

    def __post_init__(self) -> None:
        super().__post_init__()
        if (kind := _plain(self.noise_type).replace("saltand", "salt")) not in noise.KINDS:
            raise unknown("noise_type", self.noise_type, noise.KINDS)
        object.__setattr__(self, "noise_type", kind)

    def frames(self, image: torch.Tensor, count: int, random: RandomState) -> torch.Tensor:
        signal = to_numpy(image).astype(np.float64)
        draws = range(count if self.temporal_mode == "dynamic" else 1)
        frames = [noise.noisy(signal, self.noise_type, self.ssnr, random) for _ in draws]
        return torch.from_numpy(np.stack(frames))


def from_config(dataset: Any, spec: Mapping[str, Any], seed: int) -> Stimulus:
    """`spec` holds options and a `name`: that of a subclass, or `package.module.Class`."""
    options = {"seed": seed, **spec}
    module, _, name = str(options.pop("name", "")).rpartition(".")
    try:
        if module:
            importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"the module of the stimulus {spec['name']!r} cannot be imported ({error}).\n"
            "Install it, or run from the folder that holds it."
        ) from error
    if _plain(name) not in _STIMULI:
        raise unknown("stimulus name", name, [kind.__name__ for kind in _STIMULI.values()])
    return _STIMULI[_plain(name)](dataset, **options)


def _index_in_whole(dataset: Any, index: int) -> int:
    """So that a sample keeps its noise in any subset."""
    index %= len(dataset)
    while isinstance(dataset, Subset):
        dataset, index = dataset.dataset, int(dataset.indices[index])
    return index


def _image_and_label(item: Any, index: int) -> tuple[torch.Tensor, int]:
    inputs, target = batches.split(item)
    arrays, label = list(batches.leaves(inputs)), to_numpy(batches.required_target(target))
    if len(arrays) != 1 or not arrays[0].ndim:
        raise InputError(
            f"the input of item {index:,} ({type(inputs).__name__}) is not one array.\n"
            "Give the dataset a transform that makes a tensor of each image."
        )
    if label.size != 1 or label.dtype.kind not in "biuf" or label.item() % 1:
        raise InputError(
            f"the label of item {index:,} is {target!r:.60}.\nGive one class index an image."
        )
    image = torch.as_tensor(arrays[0])
    return image if image.is_floating_point() else image.float(), int(label.item())
