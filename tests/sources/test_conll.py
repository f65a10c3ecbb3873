"""CoNLL files as people save them, and `honesteval score` on them."""

import contextlib
import csv
import gzip
import itertools
import json
import random
import warnings
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest
from helpers import codes

import honesteval as he
from honesteval.sources.files.conll import read_conll

TASK = ("--task", "token_classification")
GOLD = "Ann B-PER\nLee I-PER\nleft O\n\n# O\nto O\nNew B-LOC\nYork I-LOC\n\nBo B-PER\n. O\n"
SYSTEM = GOLD.replace("York I-LOC", "York O")
BOTH = "\n".join(
    own and f"{own} {other.split()[1]}"
    for own, other in zip(GOLD.split("\n"), SYSTEM.split("\n"), strict=True)
)
TWO_THIRDS = pytest.approx(2 / 3)


def read(tmp_path, content):
    path = tmp_path / "f.conll"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_conll(path)


@pytest.fixture
def score(cli):
    """Gives the result, or the message of a refusal."""
    numbers = itertools.count()

    def score(system, gold=None, *words, task=TASK, name="system.conll"):
        if system is not None:
            Path(name).write_text(system)
        if gold is not None:
            Path("gold.conll").write_text(gold)
            words = (*words, "--labels", "gold.conll")
        out = f"run{next(numbers)}"
        quick = ("--tracking", "none", "--no-intervals", "--out", out)
        outcome = cli("score", name, *words, *task, *quick)
        assert outcome.status in (0, 2), outcome.err
        score.err = outcome.err
        return outcome.err if outcome.status else he.load(out)

    return score


def f1(result):
    return result.metrics["ent/F1"].value


WORDS = ["#", "#tag", "##s", "\u00a0", "a\u00a0b", "\u2028", "\x85x", '"', "é", "O", "=", "-", "1"]
COMMENTS = ["# id 7", "# id a1\tdomain=en", "# text = Plan B", "# sent_id = 1", "# a remark here"]


@pytest.mark.parametrize("seed", range(4))
def test_any_way_of_saving_gives_the_same_sentences(tmp_path, seed):
    pick = random.Random(seed)
    for _ in range(40):
        gap, width = pick.choice(["\t", " ", "   ", " \t"]), pick.choice([1, 2, 3])
        words = WORDS + ["New York", ""] * (gap == "\t")
        lines, sentences, numbers = [], [], []
        for _ in range(pick.randint(1, 5)):
            if pick.random() < 0.3:
                lines += [pick.choice(["-DOCSTART-", "-DOCSTART- -X- O"]), ""]
            lines += pick.sample(COMMENTS, pick.choice([0, 0, 1, 2]))
            own = [*pick.choices(words, k=pick.randint(1, 4)), "the", "end"]
            rows = [[word, *pick.choices(["O", "B-X", "I-X"], k=width)] for word in own]
            numbers += range(len(lines) + 1, len(lines) + 1 + len(rows))
            lines += [gap.join(row) + pick.choice(["", "", " ", "\t"]) for row in rows]
            lines += pick.choices(["", " ", "\t", "\u00a0"], k=pick.randint(1, 3))
            sentences.append(rows)
        text = pick.choice(["\n", "\r\n", "\r"]).join(lines[: pick.choice([None, numbers[-1]])])
        data = text.encode(pick.choice(["utf-8", "utf-8-sig", "utf-16"]))
        found = read(tmp_path, pick.choice([bytes, gzip.compress])(data))
        rows = list(map(list, zip(*found.columns, strict=True)))
        assert found.by_sentence(rows) == sentences, text
        assert found.lines.tolist() == numbers


def test_damage_is_read_or_refused_and_never_a_crash(tmp_path):
    pick = random.Random(0)
    for _ in range(200):
        data = bytearray(BOTH.encode())
        for _ in range(pick.randint(1, 6)):
            at = pick.randrange(len(data) + 1)
            data[at : at + pick.choice([0, 1, 30])] = pick.choices(b"\n\t #\r\0\xff-O", k=2)
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(he.InputError):
            found = read(tmp_path, bytes(data))
            assert {len(column) for column in found.columns} == {found.lengths.sum()}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BOTH.replace("left O O", "left O"), "line 3 of .* has 2 columns, and most have 3"),
        (BOTH.replace("# O O", "# O"), "line 5 of .* has 2 columns"),
        (GOLD.replace("New ", "New New "), "line 7 .* 3 columns(?s:.*)put tabs"),
        ("# text = Hi\n1\tHi\thi\tINTJ\tUH\t_\t0\troot\t_\t_\n", "line 2 .* CoNLL-U"),
        ("word tag\n" + GOLD, "line 1 .* header"),
        (GOLD.replace(" ", ","), "line 1 .* has 'Ann,B-PER' for a tag"),
        ('"Ann" "B-PER"\n"left" "O"\n', "no quotes"),
        ('{"tokens": ["a"], "tags": ["O"]}\n', "holds JSON"),
        (b"\x89PNG\r\n\x1a\n\0\0", "no CoNLL text"),
        ("\n-DOCSTART- O\n\n", "no words"),
    ],
)
def test_what_is_no_conll_is_refused(tmp_path, content, message):
    with pytest.raises(he.InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("text", [GOLD.replace("\n", "\n\n"), "a O\n" * 600])
def test_blank_lines_everywhere_or_nowhere_are_doubted(tmp_path, text):
    with pytest.warns(he.EvaluationWarning, match="blank line"):
        read(tmp_path, text)


def test_windows_files_pasted_side_by_side(tmp_path):
    found = read(tmp_path, "a O\r\tO\r\nb B-X\r\tO\r\n\r\t\r\nc O\r\tO\r\n")
    assert found.by_sentence(found.columns[1]) == [["O", "B-X"], ["O"]]


def test_a_column_that_numbers_the_words_is_not_the_words(tmp_path):
    assert read(tmp_path, "1 a O\n2 b O\n\n1 c O\n").word_column == 1
    assert read(tmp_path, "1 CD O\n3 CD O\n").word_column == 0


def test_two_files_and_one_give_the_same(score):
    only_tags = "\n".join(line.rpartition(" ")[2] for line in SYSTEM.split("\n"))
    for result in (score(SYSTEM, GOLD), score(BOTH), score(only_tags, GOLD)):
        assert f1(result) == TWO_THIRDS
        assert not codes(result)
        samples = result.samples()
        assert samples["row"].tolist() == [1, 5, 10]
        assert samples["predicted"][1] == "# to [New LOC] York"


def test_columns_can_be_chosen(score):
    swapped = score(BOTH, None, "--target", "column3", "--pred", "column2")
    assert swapped.samples()["label"][1] == "# to [New LOC] York"
    assert "3 columns" in score(BOTH, None, "--target", "gold")
    assert "both the labels and the predictions" in score(BOTH, None, "--target", "column3")
    assert "--id, --group does not go" in score(BOTH, None, "--group", "a", "--id", "b")


def test_twenty_documents_are_groups_and_fewer_are_doubted(score):
    start = "-DOCSTART- -X- O\n\n"
    assert "group" not in score(SYSTEM, start + GOLD).samples()
    two = score(SYSTEM, start + GOLD.replace("Bo ", start + "Bo "))
    assert "group" not in two.samples() and codes(two) == ["ungrouped-samples"]
    many = score((SYSTEM + "\n") * 20, (start + GOLD + "\n") * 20)
    assert many.samples()["group"].tolist() == [1 + row // 3 for row in range(60)]


@pytest.mark.parametrize(
    "text",
    [
        GOLD,
        "Ann NNP B-PER\nleft VBD O\n",
        "Ann NNP B-NP B-PER\nleft VBD B-VP O\n",
        "Ann B-PER B-PER 0.9\nleft O O 0.8\n",
        "Ann NNP\nleft VBD\n",
        "Ann PROPN NNP\nleft VERB VBD\n",
    ],
)
def test_a_file_of_labels_alone_gives_no_number(score, text):
    assert "do not hold the same kind of tags" in score(text)


def test_parts_of_speech_give_the_accuracy(score):
    result = score("# SYM SYM\nAnn NNP NNP\nleft VBD VBN\n, , ,\n")
    assert {key: own.value for key, own in result.metrics.items()} == {"tok/Acc": 0.75}


def test_labels_beside_predictions_are_doubted(score):
    assert "ambiguous-columns" in codes(score(SYSTEM, BOTH))
    assert not codes(score(SYSTEM, BOTH, "--target", "column2"))
    assert not codes(score(BOTH, GOLD))


@pytest.mark.parametrize(
    ("system", "words", "message"),
    [
        (SYSTEM.replace("to O\n", ""), (), "line 6 of system.conll has 'New' where line 6 of gold"),
        (SYSTEM.replace("\n\nBo", "\nBo"), (), "line 5 of system.conll has 6 words"),
        (SYSTEM.partition("Bo")[0], (), "from line 10 of gold.conll on"),
        (SYSTEM.replace("B-LOC", "LOC"), (), "line 7 of system.conll has the tag 'LOC'"),
        (SYSTEM.replace("B-LOC", "S-LOC"), ("decoding=strict",), "line 7 of system.conll has"),
        (SYSTEM, ("decoding=strict", "scheme=IOB3"), "scheme"),
    ],
)
def test_a_fault_names_its_line(score, system, words, message):
    assert message in score(system, GOLD, *words)


def test_words_spelt_differently_are_a_warning(score):
    result = score(SYSTEM.replace("Lee", "lee"), GOLD)
    assert f1(result) == TWO_THIRDS
    assert codes(result) == ["ambiguous-rows"]
    assert "line 2 of system.conll has 'lee'" in result.checks[0].message


def test_without_the_task_it_is_named(score):
    assert "--task token_classification" in score(SYSTEM, GOLD, task=())
    by_word = score("word label pred\n" + BOTH, task=())
    assert by_word.metrics["cls/Acc"].value == pytest.approx(8 / 9)
    assert "--task token_classification" in score.err


def test_tables_with_lists_of_tags(score):
    rows = [
        {"tokens": ["Ann", "left"], "ner_tags": ["B-PER", "O"], "pred": ["B-PER", "O"], "doc": "a"},
        {"tokens": ["Bo"], "ner_tags": ["B-PER"], "pred": ["O"], "doc": "b"},
    ]
    lines = "\n".join(map(json.dumps, rows))
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), "t.parquet")
    for content, name in ((lines, "t.jsonl"), (None, "t.parquet")):
        result = score(content, None, "--group", "doc", name=name)
        assert f1(result) == TWO_THIRDS
        assert result.samples()["label"][0] == "[Ann PER] left"
    assert "row 2 of t.jsonl" in score(lines.replace('["O"]', '["O", "O"]'), name="t.jsonl")
    assert "has no list" in score('{"label": "O", "pred": "O"}', name="t.jsonl")
    assert "--task token_classification" in score(
        lines, None, "--target", "ner_tags", task=(), name="t.jsonl"
    )


@pytest.mark.parametrize("name", ["uh_ritual", "spinningbytes.txt"])
@pytest.mark.parametrize(("decoding", "key"), [("lenient", "lenient"), ("strict", "strict_IOB2")])
def test_real_submissions_give_the_reference(score, real_data, name, decoding, key):
    known = json.loads((real_data / "reference_tasks.json").read_text())["entities"]
    known, folder = known[f"entities/{name}"], real_data / "entities"
    labels = ("--labels", folder / "emerging.test.annotated")
    result = score(None, None, f"decoding={decoding}", *labels, name=folder / name)
    micro = known[key]["micro avg"]
    assert {key: own.value for key, own in result.metrics.items()} == pytest.approx(
        {
            "ent/F1": micro["f1-score"],
            "ent/Precision": micro["precision"],
            "ent/Recall": micro["recall"],
            "ent/MacroF1": known[key]["macro avg"]["f1-score"],
            "tok/Acc": known["token_accuracy"],
        }
    )
    for row in csv.DictReader(Path("run0/per_type.csv").read_text("utf-8-sig").splitlines()):
        own = [float(row[column]) for column in ("precision", "recall", "f1", "support")]
        assert own == pytest.approx(list(known[key][row["type"]].values()), abs=1e-5)
