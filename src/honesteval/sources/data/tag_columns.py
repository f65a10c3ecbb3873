"""Tagged sentences, from a column of lists of words and one of lists of tags."""

from collections.abc import Mapping, Sequence

from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed
from honesteval.sources.data.tagged import tagged_sentences
from honesteval.sources.data.text_columns import TextColumns, one_column
from honesteval.sources.parts import DataParts

_WORDS = ("tokens", "words")
_TAGS = ("ner tags", "tags", "ner", "labels", "label")


def sentences(
    columns: TextColumns,
    text_column: str | None,
    label_column: str | None,
    label_map: Mapping[str, str] | None,
    known: Sequence[str] | None,
) -> DataParts:
    of_words = one_column(columns.header, text_column, _WORDS, "text_column")
    of_tags = one_column(columns.header, label_column, _TAGS, "label_column")
    if of_words == of_tags:
        raise InputError("the words and the tags are the same column.\nSet data.label_column.")
    words, tags = columns.lists(of_words), columns.lists(of_tags)
    if own := columns.class_names.get(of_tags):
        names = {str(index): name for index, name in enumerate(own)}
        for row, numbers in enumerate(tags):
            if lost := [int(number) for number in numbers if number not in names]:
                remedy = "Set data.split to one that has labels, such as validation."
                raise columns.fault(row, of_tags, lost[0], f"which is no tag.\n{remedy}")
        tags = [[names[number] for number in numbers] for numbers in tags]
        if not known and not label_map:
            known = own
            doubt(
                "ambiguous-classes",
                "the model does not name its tags, and was taken to number them as the data does: "
                f"{listed(own, 10)}. Set data.class_names=[...] in the order of its outputs.",
            )

    def where(row: int, word: int) -> str:
        return f"word {word + 1:,} in {columns.where(row)}" if word else columns.where(row)

    parts = tagged_sentences(words, tags, known, label_map, where)
    parts.record["columns"] = {"text_column": of_words, "label_column": of_tags}
    return parts
