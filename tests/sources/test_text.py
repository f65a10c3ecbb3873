import pytest

from honesteval import InputError
from honesteval.sources.class_names import match_classes
from honesteval.sources.data.text import text_table
from honesteval.sources.parts import ModelParts

IMAGENET = ["great white shark, white shark", "crane", "crane", "Cardigan, corgi", "cardigan"]
MODEL = ModelParts(None, labels=["POSITIVE", "NEGATIVE"])


@pytest.mark.parametrize(
    ("found", "known", "indices"),
    [
        (["dog", "CAT"], ["cat", "dog"], [1, 0]),
        (["White_Shark", "corgi", "cardigan"], IMAGENET, [0, 3, 4]),
        (["a", "A"], ["A", "a"], [1, 0]),
        (["2", "00", "1.0"], ["x", "y", "z"], [2, 0, 1]),
        (["1", "3"], ["1", "2", "3"], [0, 2]),
        (["10", "2"], None, [10, 2]),
        (["b", "a"], None, [1, 0]),
    ],
)
def test_classes_are_matched_by_name(found, known, indices):
    assert match_classes(found, known, "the labels") == indices


@pytest.mark.parametrize(
    ("found", "known", "message"),
    [
        (["crane"], IMAGENET, "'crane' fits 2 classes"),
        (["shark", "corgi"], IMAGENET, "no class matches 'shark'"),
        (["0", "1"], ["1", "2", "3"], "no class matches '0'"),
        (["0", "cat"], ["cat", "dog"], "no class matches '0'"),
        (["1", "2"], ["cat", "dog"], "include 2, outside"),
        (["1000000000"], None, "outside the class indices"),
    ],
)
def test_no_class_is_guessed(found, known, message):
    with pytest.raises(InputError, match=message):
        match_classes(found, known, "the labels")


@pytest.fixture
def parts(tmp_path):
    def read(content, model=MODEL, **options):
        (tmp_path / "t.tsv").write_text(content)
        return text_table(str(tmp_path / "t.tsv"), model, **options)

    return read


def test_labels_follow_the_models_order_unless_names_are_given(parts):
    content = "Text\tLabel\tsite\tnote\nNA\tnegative\ta\t\n12\tpositive\tb\tx\n"
    data = parts(content)
    assert data.dataset == [("NA", 1), ("12", 0)]
    assert list(data.columns) == ["site", "note"]
    assert data.columns["Site"].tolist() == ["a", "b"]
    with pytest.raises(InputError, match=r"row 2 of .* no value in column 'note'"):
        data.columns["note"]
    assert parts(content, class_names=["negative", "positive"]).labels.tolist() == [0, 1]


def test_pairs(parts):
    assert parts("premise\thypothesis\tlabel\na\tb\t1.0\n").dataset == [(("a", "b"), 1)]
    named = {"text_column": "q", "pair_column": "p", "label_column": "ok"}
    assert parts("p\tq\tok\na\tb\t0\n", **named).dataset == [(("b", "a"), 0)]


@pytest.mark.parametrize(
    ("content", "model", "message"),
    [
        ("text\tlabel\na\tpositive\nb\tneutral\n", MODEL, "row 3 of .* matches 'neutral'"),
        ("text\tlabel\na\t0\nb\t-1\n", MODEL, "row 3 of .* include -1"),
        ("text\tlabel\na\t0\nb\t1000000000\n", ModelParts(None), "row 3 of .* outside"),
        ("text\tlabel\na\t0\nb\t0\nc\tunsure\n", MODEL, "row 4 of .* matches 'unsure';"),
        ("text\tlabel\na\tgood\n", ModelParts(None), "Set data.class_names"),
        ("index\tsentence\n0\ta\n", MODEL, "Set data.label_column"),
        ("text\treview\tlabel\na\tb\t0\n", MODEL, "Set data.text_column"),
    ],
)
def test_what_cannot_be_told_is_refused(parts, content, model, message):
    with pytest.raises(InputError, match=message):
        parts(content, model)


def test_sst2(real_data):
    path = real_data / "sst2" / "dev.tsv"
    rows = [line.split("\t") for line in path.read_text().splitlines()[1:]]
    assert text_table(str(path), MODEL).dataset == [(text.strip(), int(y)) for text, y in rows]


def test_an_outside_set_needs_no_labels(tmp_path):
    (path := tmp_path / "other.csv").write_text("text,topic\nhello,sport\n")
    assert text_table(str(path), MODEL, labelled=False).dataset[0][0] == "hello"
