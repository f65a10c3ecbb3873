"""Made-up sentences about cargo ships, from which the three text examples draw their data."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from honesteval.core.errors import unknown

RECORD = {"synthetic": "made-up shipping notes, from templates"}
# What a port's ships mostly carry. Some names are ordinary words too, or part of another name.
CARGO = {
    "São Luís": "iron ore",
    "Santos": "coffee",
    "Gdańsk": "coal",
    "Bergen": "salmon",
    "Mombasa": "tea",
    "Cape Town": "wine",
    "New Orleans": "soya beans",
    "Port Said": "cotton",
    "Málaga": "olive oil",
    "Cork": "butter",
    "Porto": "cork",
    "Split": "cement",
}
PORTS, GOODS = tuple(CARGO), tuple(CARGO.values())
_USUAL = 0.75  # the share of ships that carry it
_MONTHS = ("January", "March", "April", "May", "June", "August", "October", "December")
_SPLITS = {"test": (0, 600), "val": (600, 800), "train": (800, 3800)}
_TEMPLATES = (
    "On DATE a ship left PORT with GOODS .",
    "PORT sent GOODS to OTHER on DATE .",
    "A ship from PORT brought GOODS on DATE .",
    "Fog closed the port of PORT from DATE until LATER .",
    "The price of GOODS rose in OTHER after DATE .",
    "Split the load between PORT and OTHER by DATE .",
    "May we still expect GOODS from PORT before DATE ?",
)
_TYPES = {"PORT": "LOC", "OTHER": "LOC", "GOODS": "GOODS", "DATE": "DATE", "LATER": "DATE"}
TAGS = ("O", *(f"{prefix}-{kind}" for kind in ("DATE", "GOODS", "LOC") for prefix in "BI"))

Sentence = tuple[list[str], list[str]]  # its words and their tags


def sentences(split: str) -> list[Sentence]:
    """Always the same ones. None stands twice in a split, or in two splits."""
    if split not in _SPLITS:
        raise unknown("split of the shipping notes", split, _SPLITS)
    return list(islice(_distinct(), *_SPLITS[split]))


def _distinct() -> Iterator[Sentence]:
    random, seen = np.random.RandomState(0), set()  # NumPy never changes this stream

    def pick(options: Sequence[str]) -> str:
        return options[random.randint(len(options))]

    while True:
        port, month = pick(PORTS), pick(_MONTHS)
        slots = {
            "PORT": port,
            "OTHER": pick([other for other in PORTS if other != port]),
            "GOODS": CARGO[port] if random.rand() < _USUAL else pick(GOODS),
            "DATE": f"{random.randint(1, 25)} {month}",
            "LATER": f"{random.randint(25, 31)} {month}",
        }
        words, tags = _filled(pick(_TEMPLATES), slots)
        if tuple(words) not in seen:
            seen.add(tuple(words))
            yield words, tags


def _filled(template: str, slots: dict[str, str]) -> Sentence:
    words, tags = [], []
    for piece in template.split():
        own = slots.get(piece, piece).split()
        kind = _TYPES.get(piece)
        words += own
        tags += [f"B-{kind}", *[f"I-{kind}"] * (len(own) - 1)] if kind else ["O"]
    return words, tags


def as_text(words: Sequence[str]) -> str:
    return " ".join(words).replace(" .", ".").replace(" ?", "?")
