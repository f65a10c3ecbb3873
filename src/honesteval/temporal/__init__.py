"""Temporal experiments: stimuli over time, and tables and plots of what a model made of them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from honesteval.temporal.dynvision.exports import export as export
    from honesteval.temporal.figures import plot as plot
    from honesteval.temporal.stimuli import Stimulus as Stimulus
    from honesteval.temporal.stimuli import StimulusContrast as StimulusContrast
    from honesteval.temporal.stimuli import StimulusDuration as StimulusDuration
    from honesteval.temporal.stimuli import StimulusInterval as StimulusInterval
    from honesteval.temporal.stimuli import StimulusNoise as StimulusNoise
    from honesteval.temporal.stimuli import StimulusRepetition as StimulusRepetition
    from honesteval.temporal.tables import table as table

# Imported on first use, so that making a table never pays for torch.
_HOMES = {
    "Stimulus": "stimuli",
    "StimulusContrast": "stimuli",
    "StimulusDuration": "stimuli",
    "StimulusInterval": "stimuli",
    "StimulusNoise": "stimuli",
    "StimulusRepetition": "stimuli",
    "export": "dynvision.exports",
    "plot": "figures",
    "table": "tables",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'honesteval.temporal' has no attribute {name!r}")
    return getattr(import_module(f"honesteval.temporal.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
