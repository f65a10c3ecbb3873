"""Documents, questions and tags from `data=text_table` and `data=hf_dataset`."""

import csv
import gzip
import json
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from honesteval import InputError
from honesteval.core.doubts import collecting_doubts, take_doubts
from honesteval.sources.data.hf_dataset import hf_dataset
from honesteval.sources.data.text import text_table
from honesteval.sources.parts import ForTask, ModelParts

LM, MC = ForTask("language_model", "tokens"), ForTask("multiple_choice", "choices")
NER, TAGS = ForTask("token_classification", "tags"), ["O", "B-PER", "B-LOC"]
FORMATS = ["jsonl", "json", "csv", "tsv", "parquet", "xlsx", "hf"]
TEXTS = [
    " = Title = \n \n",
    "NA",
    "007",
    " ",
    "null",
    "a\r\nb\rc\n",
    '"Quoted" , she said; a|b\tc ',
    "\ufeffé\u00a0\u2028",
    "int a;\tb;\n" * 150,
]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(kind, features=None, **columns):
    path = f"rows{len(list(Path().iterdir()))}.{kind}"
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    grid = [list(columns)] + [
        [json.dumps(cell) if isinstance(cell, list) else cell for cell in row.values()]
        for row in rows
    ]
    if kind == "jsonl":
        Path(path).write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
    elif kind == "json":
        Path(path).write_text(json.dumps(rows, indent=1))
    elif kind == "parquet":
        pyarrow.parquet.write_table(pa.table(columns), path)
    elif kind == "hf":
        dataset = pytest.importorskip("datasets").Dataset.from_dict(columns)
        for name, feature in (features or {}).items():
            dataset = dataset.cast_column(name, feature)
        dataset.save_to_disk(path)
    elif kind == "xlsx":
        book = openpyxl.Workbook()
        for row in grid:
            book.active.append([c.replace("\r", "_x000D_") if type(c) is str else c for c in row])
        book.save(path)
    else:
        with Path(path).open("w", newline="") as file:
            csv.writer(file, delimiter="," if kind == "csv" else "\t").writerows(grid)
    return path


def read(path, task, labels=None, **options):
    source = hf_dataset if path.endswith(".hf") else text_table
    with collecting_doubts():
        parts = source(path, ModelParts(None, labels=labels), task=task, **options)
        parts.doubts = " ".join(check.message for check in take_doubts())
    parts.items = [parts.dataset[row] for row in range(len(parts.dataset))]
    return parts


def answers(path, **options):
    return [label for _, label in read(path, MC, **options).items]


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("others", [{}, {"site": list("aabbccdde")}])
def test_documents_are_verbatim(kind, others):
    parts = read(saved(kind, **others, text=TEXTS), LM)
    assert parts.items == [(text, 0) for text in TEXTS] and not parts.doubts
    assert all(parts.columns[name].tolist() == own for name, own in others.items())


def test_a_classifier_still_gets_trimmed_texts():
    path = saved("csv", text=[" a\r\nb "], label=[0])
    assert read(path, ForTask("classification")).items == [("a\nb", 0)]


@pytest.mark.parametrize(("kind", "row"), [("jsonl", 2), ("csv", 4), ("parquet", 2), ("hf", 1)])
def test_empty_rows_are_refused_or_joined(kind, row):
    path = saved(kind, text=[" a\n", "", "b"])
    with pytest.raises(InputError, match=f"(?s)row {row} of .* empty document.*data.join"):
        read(path, LM)
    assert read(path, LM, join="").items == [(" a\nb", 0)]
    assert read(path, LM, join="\\n").items == read(path, LM, join="\n").items
    assert read(path, LM, join="\n").items == [(" a\n\n\nb", 0)]


@pytest.mark.parametrize("cell", [None, ["a"], 1.5])
def test_a_document_is_a_text(cell):
    with pytest.raises(InputError, match=r"row 1 of .* where a text is needed"):
        read(saved("jsonl", text=[cell], id=[1]), LM)


def test_a_text_file_is_one_document():
    text = "text\tsite\n a, é\tb\n\n"
    Path("a.txt").write_text(text, encoding="utf-8-sig")
    Path("wiki.test.tokens.gz").write_bytes(gzip.compress(text.encode()))
    for path in ("a.txt", "wiki.test.tokens.gz"):
        parts = read(path, LM)
        assert parts.items == [(text, 0)] and not parts.doubts
        assert parts.record["file"]["format"] == "document"
    assert read("a.txt", LM, text_column="text").items == [(" a, é", 0)]
    with pytest.raises(InputError, match="is for tables"):
        read("a.txt", LM, join="")
    Path("a.txt").write_bytes(b"")
    with pytest.raises(InputError, match="is empty"):
        read("a.txt", LM)


@pytest.mark.parametrize(
    ("name", "content", "text", "doubt"),
    [
        ("a.md", b"a\r\nb", "a\r\nb", "carriage returns"),
        ("a.txt", b"un caf\xe9 tr\xe8s noir", "un café très noir", "Windows-1252"),
        ("a.txt", b'{"text": "a"}', '{"text": "a"}', "looks like JSON"),
        ("a.tsv", b'text\tid\n"a\t1\nb"\t2', '"a', "read as text"),
        ("a.csv", b"id, text\n1, a\n", " a", "spaces around its names"),
    ],
)
def test_what_may_be_no_part_of_the_text_is_doubted(name, content, text, doubt):
    Path(name).write_bytes(content)
    parts = read(name, LM)
    assert parts.items[0] == (text, 0) and doubt in parts.doubts


@pytest.mark.parametrize("kind", FORMATS)
def test_questions_are_verbatim(kind):
    choices = [[" NA", "007 ", "c\r\n"], ["null", "é"]]
    path = saved(kind, ctx=["Q: a \n", ""], endings=choices, gold=[2, 0], topic=["x", "y"])
    parts = read(path, MC)
    assert parts.items == [(("Q: a \n", tuple(choices[0])), 2), (("", tuple(choices[1])), 0)]
    assert parts.columns["topic"].tolist() == ["x", "y"] and not parts.doubts


def test_choices_in_columns_of_their_own():
    path = saved("xlsx", question=["a", "b"], A=[1.234, "x "], B=[7, "y"], answer=["B", "A"])
    assert read(path, MC, choices_column=("A", "B")).items == [
        (("a", ("1.234", "7")), 1),
        (("b", ("x ", "y")), 0),
    ]
    assert answers(path, choices_column="B,A") == [0, 1]
    with pytest.raises(InputError, match="same column twice"):
        read(path, MC, choices_column=("A", "answer"))


@pytest.mark.parametrize("kind", ["jsonl", "parquet", "hf"])
def test_choices_with_keys(kind):
    choices = [{"text": ["x", "y"], "label": keys} for keys in (["A", "B"], ["1", "2"])]
    path = saved(kind, question=["a", "b"], choices=choices, answerKey=["B", "1"])
    assert read(path, MC).items == [(("a", ("x", "y")), 1), (("b", ("x", "y")), 0)]


def test_the_names_of_a_class_label_count():
    letters = {"label": pytest.importorskip("datasets").ClassLabel(names=["B", "A"])}
    path = saved("hf", letters, context=["", ""], choices=[["x", "y"]] * 2, label=[0, 1])
    assert answers(path) == [1, 0]


def labelled(labels, choices=("x", "y", "z")):
    count = len(labels)
    return saved("jsonl", context=["q"] * count, choices=[choices] * count, label=labels)


@pytest.mark.parametrize("labels", [[0, 2], ["0", "2"], [0.0, 2.0], ["A", "c"], ["x", "z"]])
def test_labels_with_one_meaning(labels):
    assert answers(labelled(labels)) == [0, 2]


def test_labels_with_two_meanings():
    assert "no label is 0" in read(labelled([1, 2]), MC).doubts
    assert not read(labelled([1, 2]), MC, label_format="index").doubts
    assert answers(labelled([1, 3]), label_format="one_based") == [0, 2]
    assert answers(labelled([0, 1], ["1", "0"]), label_format="text") == [1, 0]


@pytest.mark.parametrize(
    ("labels", "choices", "message"),
    [
        ([1, 3], "xyz", "(?s)row 2 of .* label 3, which is none of its 3.*label_format=one_based"),
        ([0, 3], "xyz", "row 2 of .* has the label 3"),
        (["A", "D"], "xyz", "row 2 of .* 'D', .* letters"),
        ([0, None], "xyz", "row 2 of .* has no label"),
        ([0, -1], "xyz", "row 2 of .* has no label"),
        ([True, False], "xy", "row 1 of .* has the label True"),
        ([0, 1], "10", "indices from 0 or the choices' texts"),
        ([1, 2], "21", "the choices' texts or numbers from 1"),
        (["A", "B"], "BA", "letters from A or the choices' texts"),
        ([0, 0], "x", "row 1 of .* fewer than two choices"),
        ([0, 0], ["x", ""], "row 1 of .* an empty choice"),
    ],
)
def test_questions_that_are_refused(labels, choices, message):
    with pytest.raises(InputError, match=message):
        read(labelled(labels, list(choices)), MC)


def test_lists_as_pandas_and_numpy_spell_them():
    assert answers(saved("csv", context=["q"], choices=["['a', \"b's\"]"], label=["b's"])) == [1]
    with pytest.raises(InputError, match=r"row 2 of .* where a list is needed"):
        read(saved("csv", context=["q"], choices=["['a' 'b']"], label=[0]), MC)


@pytest.mark.parametrize("kind", ["jsonl", "hf"])
def test_keys_of_another_task_are_refused(kind):
    path = saved(kind, text=["a"], label=[0])
    for task, key in (
        (LM, "label_column"),
        (MC, "join"),
        (ForTask("regression"), "choices_column"),
    ):
        with pytest.raises(InputError, match=f"data.{key} does not go with"):
            read(path, task, **{key: "label"})


def tags_of(parts):
    return [tags.tolist() for _, tags in parts.items]


@pytest.mark.parametrize("kind", ["jsonl", "parquet", "csv", "hf"])
def test_words_and_tags(kind):
    words = [["Ann", "NA"], ["007"]]
    path = saved(kind, tokens=words, ner_tags=[["B-person", "O"], ["B-LOC"]], doc=["a", "b"])
    parts = read(path, NER, TAGS, label_map={"person": "PER"})
    assert [own for own, _ in parts.items] == words and tags_of(parts) == [[1, 0], [2]]
    assert parts.columns["doc"].tolist() == ["a", "b"] and not parts.doubts
    with pytest.raises(InputError, match=r"row \d of .* 'B-person', which the model lacks"):
        read(path, NER, TAGS)


@pytest.mark.parametrize("kind", ["jsonl", "hf"])
def test_tags_that_are_bare_numbers_are_doubted(kind):
    path = saved(kind, tokens=[["a", "b"], ["c"]], tags=[[1, 0], [2]])
    assert "tags are numbers" in read(path, NER, TAGS).doubts
    parts = read(path, NER, TAGS, label_map={0: "O", 1: "B-LOC", 2: "B-PER"})
    assert tags_of(parts) == [[2, 0], [1]] and not parts.doubts


def test_tags_are_matched_by_the_names_of_their_class_label():
    datasets = pytest.importorskip("datasets")
    named = {"tags": datasets.Sequence(datasets.ClassLabel(names=["O", "B-LOC", "B-PER"]))}
    path = saved("hf", named, tokens=[["a", "b"], ["c"]], tags=[[1, 0], [2]])
    parts = read(path, NER, TAGS)
    assert tags_of(parts) == [[2, 0], [1]] and not parts.doubts
    assert "does not name its tags" in read(path, NER).doubts
    with pytest.raises(InputError, match=r"row 0 of .* has -1 .* no tag"):
        read(saved("hf", named, tokens=[["a"]], tags=[[-1]]), NER, TAGS)
