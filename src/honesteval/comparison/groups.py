"""`compare --group-by`: the runs that share a key's value are the repeats of a method."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from honesteval._utils.nested import recorded
from honesteval._utils.tables import Block
from honesteval.comparison.differences import Group, Pair
from honesteval.comparison.metric_choice import refuse_unknown_metrics
from honesteval.comparison.pairing import names_of
from honesteval.comparison.sample_sets import sample_sets, split_by
from honesteval.comparison.study import Study, blocks_of, study_of
from honesteval.core.result import Result
from honesteval.runs.settings import data_name, values_of


class Grouped(NamedTuple):
    """The groups on one set of samples."""

    key: str
    data: str
    split: str
    study: Study

    @property
    def groups(self) -> list[Group]:
        runs, left_out = self.study.runs, self.study.left_out
        return [
            Group(self.key, value, self.split, runs[value], metrics, left_out[value])
            for value, metrics in self.study.methods.items()
        ]

    @property
    def named_pairs(self) -> list[Pair]:
        """Named so that they can stand beside those of other samples."""
        where = f" on {self.data}" if self.data else ""
        return [replace(pair, run=pair.run + where) for pair in self.study.pairs]

    @property
    def blocks(self) -> list[Block]:
        where = f" ({self.data})" if self.data else ""
        blocks = blocks_of(self.study)
        return [block._replace(title=f"{self.key} = {block.title}{where}") for block in blocks]


def group_by(runs: Sequence[Result], key: str, metrics: Sequence[str] = ()) -> list[Grouped]:
    named = dict(zip(names_of(runs), runs, strict=True))
    values = values_of(named, key)
    refuse_unknown_metrics(named, metrics)
    found = []
    by_data = split_by(named, lambda name: data_name(named[name])).values()
    for same_samples in (found for own in by_data for found in sample_sets(own, values)):
        methods = split_by(same_samples, values.__getitem__)
        first = next(iter(same_samples.values()))
        split = recorded(first.provenance, "data.split")
        found.append(Grouped(key, data_name(first), split, study_of(methods, metrics)))
    return found
