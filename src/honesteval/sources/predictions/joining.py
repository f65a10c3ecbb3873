"""Which sample a row is, and which row of a labels file goes with it."""

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.errors import InputError, listed
from honesteval.sources.array_table import ArrayTable
from honesteval.sources.predictions.reading import COUNTERS, IDS, Reading, Source


def pair_rows(reading: Reading) -> None:
    request, source, truth = reading.request, reading.source, reading.truth
    if request.id is not None:
        own, _, other = (request.id, "", "") if request.id in source else request.id.partition(",")
        names = source.name(own), truth.name(other or own)
    elif reading.is_one_file or request.same_order:
        return _use_usual_ids(reading)
    elif shared := _shared_id(reading):
        names = source.name(shared), truth.name(shared)
    elif ArrayTable in (type(source), type(truth)) and not (source.find(*IDS) and truth.find(*IDS)):
        return _use_usual_ids(reading)
    else:
        raise reading.unclear(
            f"no single id was found in {truth.path} too ({listed(map(repr, truth.names), 10)})",
            "Give --id COLUMN, or --id HERE,THERE, or --same-order if the rows pair up as they are",
        )
    reading.arguments["ids"] = ids = _distinct_ids(source, names[0])
    reading.use("id", names[:1])
    if not reading.is_one_file:
        reading.roles["id"] = list(dict.fromkeys(names))
        reading.order = _partners(ids, _distinct_ids(truth, names[1]), source, truth)


def _use_usual_ids(reading: Reading) -> None:
    """Ids let `compare` pair rows that two files hold in different orders."""
    for name in reading.source.find(*IDS):
        if name in reading.source.find(reading.request.group or "", reading.request.target or ""):
            continue
        try:
            reading.arguments["ids"] = _distinct_ids(reading.source, name)
        except InputError:
            reading.notes.append(
                f"{name!r} is not one id a row, so samples are numbered from 0; if rows that share "
                "it belong together, give it as --group"
            )
        else:
            return reading.use("id", [name])


def _shared_id(reading: Reading) -> str | None:
    shared = [name for name in reading.source.names if name in reading.truth]
    usual, counters = (
        [n for n in reading.source.find(*own) if n in shared] for own in (IDS, COUNTERS)
    )
    named = [n for n in shared if n.lower().endswith(("id", "name")) and n not in counters]
    # A counter comes last: each file may have been numbered after it was sorted.
    found = usual or [n for n in named if not counters or _tells_rows_apart(reading, n)] or counters
    if len(found) == 1 or reading.source.find("id") == found[:1] != []:
        return found[0]
    return found[0] if len({_pairing(reading, name) for name in found}) == 1 else None


def _pairing(reading: Reading, name: str) -> frozenset[tuple[int, int]]:
    here, there = (file.keys(name, "").astype(str) for file in (reading.source, reading.truth))
    return frozenset(zip(*np.intersect1d(here, there, return_indices=True)[1:], strict=True))


def _tells_rows_apart(reading: Reading, name: str) -> bool:
    keys = reading.source.keys(name, "")
    return len(np.unique(keys)) == len(keys)


def _distinct_ids(source: Source, name: str) -> Array:
    ids = source.keys(name)
    repeated = np.ones(len(ids), dtype=bool)
    repeated[np.unique(ids, return_index=True)[1]] = False
    fault = "as an earlier row has.\nGive each sample an id of its own; a patient is a --group."
    source.refuse(repeated, name, fault)
    return ids


def _partners(ids: Array, others: Array, source: Source, truth: Source) -> Array:
    if ids.dtype.kind != others.dtype.kind:
        ids, others = ids.astype(str), others.astype(str)
    _, here, there = np.intersect1d(ids, others, assume_unique=True, return_indices=True)
    sides = (
        (ids, here, source, f"no label in {truth.path}"),
        (others, there, truth, "no prediction"),
    )
    for keys, paired, file, lack in sides:
        if len(alone := np.setdiff1d(np.arange(len(keys)), paired, assume_unique=True)):
            raise InputError(
                f"{len(alone):,} of the {len(keys):,} ids in {file.path} have {lack}: "
                f"{listed(map(repr, keys[alone].tolist()))}, the first at {file.where(alone[0])}.\n"
                "Give both files the same samples; none is dropped unasked."
            )
    return there[np.argsort(here)]
