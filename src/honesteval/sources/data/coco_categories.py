"""Which of a model's classes is which category of a COCO file: matched by name, never guessed."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from honesteval.core.errors import InputError, listed, unknown
from honesteval.sources.class_names import candidates, folded
from honesteval.sources.files.coco import Annotations

Class = str | int | None  # by its name or its number; None leaves a category's objects out
# COCO's classes, where Pascal VOC and Darknet spell them otherwise.
_SPELLINGS = (
    ("airplane", "aeroplane"),
    ("couch", "sofa"),
    ("dining table", "diningtable"),
    ("motorcycle", "motorbike"),
    ("potted plant", "pottedplant"),
    ("tv", "tvmonitor"),
)
_OTHER_SPELLING = {own: other for pair in _SPELLINGS for own, other in (pair, pair[::-1])}


def declared_classes(
    annotations: Annotations, category_map: Mapping[str, Class], lenient: bool
) -> dict[int, Class]:
    """`category_map` by the categories' ids. Unless `lenient`, each of its keys must be one."""
    declared: dict[int, Class] = {}
    for key, value in category_map.items():
        ids = [own for own, name in annotations.categories.items() if folded(name) == folded(key)]
        if not ids and not lenient:
            raise unknown(f"category of {annotations.path}", key, annotations.categories.values())
        declared |= dict.fromkeys(ids, value)
    return declared


def match_categories(
    categories: Mapping[int, str],
    used: Collection[int],
    declared: Mapping[int, Class],
    classes: Mapping[int, str],
    path: Path,
    whose: str,
) -> dict[int, int]:
    """From a category's id to its number among `classes`, which are `whose`, as in "the model's".

    Only a category that is not `used` by any object may stay without a class.
    """
    fitting = {own: _fitting(declared.get(own, name), classes) for own, name in categories.items()}
    if lost := [own for own in categories if own in used and not fitting[own]]:
        names = [repr(declared.get(own, categories[own])) for own in lost]
        raise InputError(
            f"{path} has objects of {listed(names)}, and none of {whose} classes is called so: "
            f"{listed(map(repr, classes.values()), 10)}.\nName the class for each, as in "
            f"'data.category_map={{{categories[lost[0]]}:NAME}}', or null to leave its objects "
            "out. If the model's labels are the file's category ids, set data.category_map=ids."
        )
    category_of: dict[int, int] = {}
    # Roboflow's files begin with a category without objects, often called as one of the others.
    for own in sorted(categories, key=lambda own: own not in used):
        if own in used and len(fitting[own]) > 1:
            raise InputError(
                f"the category {categories[own]!r} of {path} fits {whose} classes "
                f"{listed(fitting[own])}.\nChoose one: "
                f"'data.category_map={{{categories[own]}:NUMBER}}'."
            )
        if len(fitting[own]) != 1:
            continue
        first = category_of.setdefault(fitting[own][0], own)
        if first != own and own in used:
            raise InputError(
                f"the categories {first} ({categories[first]!r}) and {own} ({categories[own]!r}) "
                f"of {path} are both {whose} class {classes[fitting[own][0]]!r}.\nGive each a "
                "class of its own in data.category_map, or join them in the file."
            )
    return {own: number for number, own in category_of.items()}


def _fitting(name: Class, classes: Mapping[int, str]) -> Sequence[int]:
    if not isinstance(name, str):
        return [number for number in classes if number == name]
    numbers, names = list(classes), list(classes.values())
    as_given, respelled = candidates([name, _OTHER_SPELLING.get(folded(name), name)], names)
    return [numbers[place] for place in as_given or respelled]
