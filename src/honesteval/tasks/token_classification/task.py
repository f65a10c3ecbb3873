"""The token classification task. docs/entities.md gives the saved fields."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal

from honesteval.core.arrays import Fields
from honesteval.core.batches import required_target
from honesteval.core.errors import InputError
from honesteval.core.exhibits import Confusion, Figure, Table
from honesteval.core.metric import Metric
from honesteval.core.predictions.store import TEST, identity_columns
from honesteval.core.reading import Batch
from honesteval.core.score import Check, Score, Scores
from honesteval.core.sets import Sets
from honesteval.core.task import Given, Setup, Task
from honesteval.core.weights import Rows
from honesteval.metrics import entities
from honesteval.metrics.entities import Scheme
from honesteval.tasks._common.further_sets import severity_figures
from honesteval.tasks.token_classification import checks, exhibits, inputs
from honesteval.tasks.token_classification.metrics import TOKEN_ACCURACY, entity_metrics
from honesteval.tasks.token_classification.tagging import Tagging

if TYPE_CHECKING:
    from honesteval.sources.files.prediction_file import PredictionFile

_UNNAMED = "undefined: the tags are only numbers; to read entities from them, give class_names"


@dataclass(frozen=True)
class TokenClassification(Task):
    """A tag for each word, as in named-entity recognition: entity F1, and token accuracy.

    The model gives (N, T, C) logits for (N, T) labels. `score` also takes a list of tags for each
    sentence. Tags without a scheme, such as parts of speech, give the token accuracy alone.

    Args:
        class_names: The tag of each index, such as "O" and "B-PER". Lists of tags need none.
        decoding: "lenient" lets a stray I-X open an entity, as conlleval does. "strict" counts
            only spans that are well formed under `scheme`.
        scheme: "IOB1", "IOB2", "IOBES" or "BILOU".
        ignore_index: The label of what is not scored: padding, and a word's later pieces.

    Example:
        >>> true, found = [["B-PER", "I-PER", "O", "B-LOC"]], [["B-PER", "O", "O", "B-LOC"]]
        >>> result = he.score(he.TokenClassification(), targets=true, predictions=found)
        >>> result.metrics["ent/F1"].value, result.metrics["tok/Acc"].value
        (0.5, 0.75)
    """

    name = "token_classification"
    roles = ("shift",)
    lead = ("ent/F1", "ent/Precision", "ent/Recall", "tok/Acc")
    families = {"ent/": "Entities", "tok/": "Words"}
    metric_words = {
        "ent/F1": "entity F1",
        "ent/Precision": "precision",
        "ent/Recall": "recall",
        "tok/Acc": "token accuracy",
    }
    table_order = {"per_type": "f1", "per_tag": "f1"}
    check_codes = ("tag-scheme", "scored-padding")
    target_keys = ("labels",)
    target_kind = "tags"
    integer_targets = True
    rescorable = ("decoding", "scheme")
    file_flags = ()

    class_names: tuple[str, ...] | None = None
    _: KW_ONLY
    decoding: Literal["lenient", "strict"] = "lenient"
    scheme: Scheme = "IOB2"
    ignore_index: int = -100

    def __post_init__(self) -> None:
        super().__post_init__()
        for tag in self.class_names or ():
            cause = entities.why_unknown(tag, self._strict_scheme) if self._names_entities else None
            if not tag or "\n" in tag:
                cause = f"{tag!r}.\nGive each tag a name of one line."
            if cause:
                raise InputError(f"class_names has {cause}")

    @property
    def _names_entities(self) -> bool:
        return entities.mark_entities(self.class_names or ())

    @property
    def _strict_scheme(self) -> Scheme | None:
        return self.scheme if self.decoding == "strict" else None

    @property
    def headline(self) -> str:
        return "ent/F1" if self._names_entities else "tok/Acc"

    @property
    def output_kind(self) -> str:
        return "logits"

    @classmethod
    def complete_options(cls, options: Mapping[str, Any], setup: Setup) -> dict[str, Any]:
        return {"class_names": setup.class_names, **options}

    @staticmethod
    def read_file(file: "PredictionFile") -> None:
        from honesteval.tasks.token_classification.files import read

        read(file)

    def idle_options(self, roles: Sequence[str]) -> Mapping[str, str]:
        return {} if self.decoding == "strict" else {"scheme": "without decoding=strict"}

    def prepare(self, roles: Sequence[str], extras: Sequence[str]) -> None:
        known = [metric.key for metric in (*entity_metrics(None), TOKEN_ACCURACY)]
        super().prepare(roles, [key for key in extras if key not in known])

    def read(self, output: Any, target: Any, batch: Batch) -> Fields:
        output = output if isinstance(output, list) else batch.prediction(output)
        target = required_target(target)
        return inputs.saved_fields(output, target, batch, self.class_names, self.ignore_index)

    def adopt(self, given: Given) -> Fields:
        if given.confidence is not None:
            raise InputError("the token_classification task takes no confidence.\nLeave it out.")
        return self.read(given.values, given.targets, given.batch)

    def _tagging(self, sets: Sets, name: str = TEST) -> Tagging:
        return sets.once(self._read_tags, name)

    def _read_tags(self, sets: Sets, name: str) -> Tagging:
        return Tagging(sets.all_rows(name), self.class_names or (), self._strict_scheme)

    def select_rows(self, rows: Rows, name: str, sets: Sets) -> Rows:
        """Counted here and not in `measure`, since only the whole set shows which types it has."""
        if not any(rows["targets"]):
            raise InputError(
                f"no word of the {name} set has a label other than ignore_index "
                f"({self.ignore_index}).\nEvaluate on a split that has labels."
            )
        counts = Rows({**identity_columns(rows), **self._tagging(sets, name).counts()})
        return counts if counts["words"].all() else counts.take(counts["words"] > 0)

    def metrics(self, sets: Sets) -> list[Metric]:
        if self._tagging(sets).has_entities:
            return [*entity_metrics(self._strict_scheme), TOKEN_ACCURACY]
        return [TOKEN_ACCURACY]

    def exact_scores(self, sets: Sets) -> Scores:
        scores = super().exact_scores(sets)
        if self.class_names is None and all(map(str.isdecimal, self._tagging(sets).tags)):
            scores["ent/F1"] = Score.exact(
                None, entity_metrics(None)[0].definition, reason=_UNNAMED
            )
        return scores

    def choose_lead(self, sets: Sets) -> Sequence[str]:
        return self.lead if self._tagging(sets).has_entities else ["tok/Acc"]

    def checks(self, sets: Sets) -> list[Check]:
        tagging = self._tagging(sets)
        if not tagging.has_entities:
            return []
        return checks.other_type_names(tagging) + checks.other_scheme(tagging, self._strict_scheme)

    def confusion(self, sets: Sets) -> Confusion:
        tagging = self._tagging(sets)
        return Confusion.of(tagging.labels, tagging.predicted, tagging.tags)

    def tables(self, sets: Sets) -> dict[str, Table]:
        return {name: dict(table) for name, table in sets.once(self._tables).items()}

    def _tables(self, sets: Sets) -> dict[str, Table]:
        tagging = self._tagging(sets)
        if not tagging.has_entities:
            return {"per_tag": exhibits.per_tag(sets.all_rows(TEST), tagging)}
        return (
            {"per_type": exhibits.per_type(sets.test, tagging, sets.seed)} if tagging.types else {}
        )

    def figures(self, sets: Sets, scores: Scores) -> list[Figure]:
        by_type = sets.once(self._tables).get("per_type")
        drawn = [] if by_type is None else [exhibits.type_figure(by_type)]
        return [*drawn, *severity_figures(scores, self.choose_lead(sets)[:1])]

    def sample_table(self, sets: Sets) -> Table:
        column = sets.predictions.table(TEST).get(inputs.WORDS)
        words = None if column is None else inputs.from_lines(column)
        return exhibits.per_sentence(self._tagging(sets), words)
