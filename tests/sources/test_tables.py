import csv
import gzip
import io
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from honesteval import EvaluationWarning, InputError
from honesteval.sources.files import delimited, tables, unpacking
from honesteval.sources.files.tables import read_table

CLEAN = "label,pred,score\ncafé,1,0.25\nNA,0,1234.5\nNone,2,-0.5\ncafé,1,0.001\n"
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def table(tmp_path):
    def read(content, name="t.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


def each_line(change, text=CLEAN):
    return "".join(change(line) + "\n" for line in text.splitlines())


def indexed(head):
    cells = iter([head, "0,", "1,", "2,", "3,"])
    return each_line(lambda line: next(cells) + line)


def quoted(line, between=","):
    return between.join(f'"{cell}"' for cell in line.split(","))


def by_pandas(write):
    buffer = io.BytesIO()
    write(pd.read_csv(io.StringIO(CLEAN), keep_default_na=False), buffer)
    return buffer.getvalue()


FORMS = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "utf-16 big-endian without a bom": CLEAN.encode("utf-16-be"),
    "ctrl-z at the end": CLEAN + "\x1a",
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "excel's sep line": "sep=;\n" + SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "decimal commas in quotes": each_line(quoted).replace(".", ","),
    "thousands": SEMICOLONS.replace("1234.5", "1,234.5"),
    "thousands and decimal commas": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "percent, exponent and a true minus": CLEAN.replace("0.25", "25%")
    .replace("0.001", "1E-3")
    .replace("-0.5", "−.5"),
    "accountants' minus": CLEAN.replace("-0.5", "(0.5)"),
    "quotes": each_line(quoted),
    "stray spaces": each_line(lambda line: f" {line.replace(',', ' , ')}\u00a0"),
    "spaces around quotes": each_line(lambda line: quoted(line, " , ") + " "),
    "header case": CLEAN.replace("label,pred,score", "LABEL,Pred,SCORE"),
    "empty rows": "\n\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "a gap below the header": CLEAN.replace("score\n", "score\n\n"),
    "empty columns": each_line(lambda line: f",{line.replace(',', ',,', 1)},,"),
    "title": "Results\n" + CLEAN,
    "titles padded by a spreadsheet": "Results,,\nrun 7,,\n,,\n" + CLEAN,
    "title with a comma": "Results, March\n" + CLEAN,
    "title as wide as the table": "Model A, test set, 3 March\n" + CLEAN,
    "title with commas above semicolons": "Model A, test\nMarch, 3\n" + SEMICOLONS,
    "savetxt": "# " + CLEAN.replace(",", " "),
    "unnamed index": indexed(","),
    "index read back by pandas": indexed("Unnamed: 0,"),
    "r's row names": indexed("").replace(",", "\t"),
    "1.0 for 1": CLEAN.replace(",1,", ",1.0,").replace(",2,", ",2.000e+00,"),
    "one accent as two characters": CLEAN.replace("é", "e\u0301", 1),
    "gzip": gzip.compress(CLEAN.encode()),
    "parquet": by_pandas(lambda frame, to: frame.to_parquet(to)),
    "parquet of categories with an index": by_pandas(
        lambda frame, to: frame.astype({"label": "category"}).set_axis([7, 2, 9, 4]).to_parquet(to)
    ),
    "xlsx": by_pandas(lambda frame, to: frame.to_excel(to, startrow=2, startcol=1)),
    "gzipped xlsx": gzip.compress(by_pandas(lambda frame, to: frame.to_excel(to))),
    "json lines": by_pandas(lambda frame, to: frame.to_json(to, orient="records", lines=True)),
    "json columns": json.dumps(
        pd.read_csv(io.StringIO(CLEAN), keep_default_na=False).to_dict("list"), indent=1
    ),
    "json records": by_pandas(lambda frame, to: frame.to_json(to, orient="records", indent=1)),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_values(table, form):
    read = table(FORMS[form], "t.txt")
    assert read.labels("label").tolist() == ["café", "NA", "None", "café"]
    assert read.labels("pred").tolist() == [1, 0, 2, 1]
    assert read.numbers("score").tolist() == [0.25, 1234.5, -0.5, 0.001]
    assert len(read.names) - len(read.unnamed) == 3


@pytest.mark.parametrize(
    ("content", "read", "message"),
    [
        ("Title\n\ny,p\n1,0.5\n\n0,\n", "numbers", "row 6 of .* no value in column 'p'"),
        ("y,p\n1,0.5\n0,NA\n", "numbers", "row 3 of .* 'NA' in column 'p', where a number"),
        ("y,p\nfine,#DIV/0!\nbad,1\nfair,2\n", "numbers", "row 2 of .* '#DIV/0!'"),
        ("y,p\na long sentence,\nand another one,1\nthird,0\n", "labels", "row 2 of .* no value"),
        ('y,p\n"two\nlines",1\n0,x\n', "numbers", "row 4 of .* 'x'"),
        ("y,p\n1,1\n0,NA\n1,0\n", "labels", "row 3 of .* marks a missing label"),
        ("y;p\n1;1,234\n0;12,500\n", "numbers", "row 2 of .* decimals or thousands"),
        ('y,p\n"1,5",1.234\n2,2.500\n', "numbers", "row 2 of .* decimals or thousands"),
        ("y;p\n1;0,5\n0;0.25\n1;0,75\n", "numbers", "row 3 of .* '0.25'"),
        ("y,p\n1,0,5\n0,0,25\n", "numbers", "row 2 of .* 3 cells, and the table has 2"),
        ("y,p,q\n1,2,3\n4,5\n6,7,8\n", "numbers", "row 3 of .* 2 cells"),
        ('"y","p"\n"1","2"\n"3","4\n', "numbers", "a quote in row 3"),
        ("y,p,p\n1,2,3\n", "numbers", "2 columns called 'p'"),
        ("y,pp\n1,2\n", "numbers", "unknown column .*\nDid you mean 'pp'"),
        ("y,p\n", "numbers", "a header and no rows"),
        ("\n \n", "numbers", "is empty"),
        (b"y,p\n\0\1\2\3,1\n", "numbers", "not Parquet, xlsx or text in a known encoding"),
        (gzip.compress(CLEAN.encode())[:-9], "numbers", "truncated or damaged"),
        (FORMS["parquet"][:-9], "numbers", "truncated or damaged"),
        (b"\xd0\xcf\x11\xe0" + b"\0" * 99, "numbers", "old or protected workbook"),
        ("version https://git-lfs.github.com/spec/v1\n", "numbers", "git lfs pull"),
        ('{"p": 1}\n\n{"p": 2\n', "numbers", "row 3 of .* not valid JSON"),
        ('{"p": 1}\n{"q": 2}\n', "numbers", "row 2 of .* no value in column 'p'"),
        ('{"p": [1, 2]}\n{"p": [1]}\n{"p": [3, 4]}', "numbers", "row 2 of .* 2 numbers are"),
        ('{"p": [1, 0]}\n' * 2, "labels", "multi-label"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_fault_is_named_with_the_files_own_row(table, content, read, message):
    with pytest.raises(InputError, match=message):
        getattr(table(content), read)("p")


def test_an_ambiguous_mark_is_settled_by_another_column_or_by_the_caller(table):
    assert table("y;p\n0,5;1,234\n").numbers("p") == [1.234]
    assert table("y;p\n0.5;1,234\n").numbers("p") == [1234]
    assert table("y;p\n0,5;1.234\n").numbers("p") == [1234]
    assert table("y;p\n1;1,234\n", decimal=",").numbers("p") == [1.234]
    assert table("y;p\n1;1,234\n", decimal=".").numbers("p") == [1234]


@pytest.mark.parametrize(
    "sentences",
    [
        ['"it opens here', "plain", 'and closes here"', "last"],
        ['"never closed', "plain", "last"],
        ['"a title" and more', 'five " tall'],
        ['"', "plain", '"'],
    ],
)
def test_stray_quotes_between_tabs_swallow_no_row(table, sentences):
    rows = [f"{sentence}\t{index % 2}\n" for index, sentence in enumerate(sentences)]
    assert table("sentence\tlabel\n" + "".join(rows) + " \n", "t.tsv").text("sentence") == sentences


def test_rows_inside_quotes_between_commas_are_pointed_out(table):
    with pytest.warns(EvaluationWarning, match="row 3 of .* inside the quotes"):
        assert len(table('text,label\n"opens,1\ncloses",0\nlast,1\n')) == 2


def test_a_repeated_header_is_no_sample_and_a_total_is_pointed_out(table):
    with pytest.warns(EvaluationWarning, match="row 6 of .* repeats the header"):
        assert table(CLEAN * 2).labels("pred").tolist() == [1, 0, 2, 1] * 2
    with pytest.warns(EvaluationWarning, match="row 6 of .* starts with 'Total'"):
        table(CLEAN + "Total,4,1234\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["ça", "à", "5€", "Éé", "açaí", "it’s", "Größe"])
def test_the_shortest_files_keep_their_accents(table, word, encoding):
    for text in (f"y;p\r\n{word};1\r\n{word};1", f"y\tp\n{word}\t1\n"):
        assert table(text.encode(encoding)).labels("y")[0] == word


def test_text_for_a_model_that_may_be_garbled_is_pointed_out(table):
    with pytest.warns(EvaluationWarning, match="row 3 of .* read as Windows-1252.* UTF-8"):
        table("y,p\nfine,1\nотличный фильм,1\n".encode("cp1251")).text("y")


def test_codes_stay_apart_as_groups(table):
    read = table("code,site\n250.0,1\n250.00,1.0\n")
    assert (read.keys("code").tolist(), read.keys("site").tolist()) == (["250.0", "250.00"], [1, 1])


def test_a_first_row_of_numbers_is_data(table):
    assert table("0,1\n1,1\n").numbers("column2").tolist() == [1, 1]
    assert table("0,1\n0.2,0.8\n").numbers("1").tolist() == [0.8]


def test_the_name_beside_an_unnamed_index_is_no_title(table):
    assert table(",label\n0,a\n1,b\n").text("label") == ["a", "b"]


def test_ids_stay_distinct_and_values_keep_their_type(table):
    read = table("a,b,c,d\n01,9007199254740993,1.5,x\n1,2.0,,NA\n")
    assert read.keys("a").tolist() == ["01", "1"]
    assert read.keys("b").tolist() == [2**53 + 1, 2]
    np.testing.assert_array_equal(read.values("c"), [1.5, np.nan])
    np.testing.assert_array_equal(read.numbers("c", missing=True), [1.5, np.nan])
    assert read.values("d").tolist() == ["x", "NA"]


def test_a_declared_class_called_none_may_stand_among_numbers(table):
    assert table("y,p\n1.0,0\nNone,0\n").labels("y", ["None", "1"]).tolist() == ["1", "None"]


def test_lists_and_objects_in_cells(table):
    line = json.dumps({"list": [0.25, 0.75], "probs": {"cat": 0.25, "dog": 0.75}})
    read = table(f"{line}\n{line}\n")
    assert read.numbers("list").tolist() == [[0.25, 0.75]] * 2
    assert read.select("probs.*") == ["probs.cat", "probs.dog"]
    assert table('y,p\n1,"[0.25, 0.75]"\n0,[1. 0.]\n').numbers("p").tolist() == [
        [0.25, 0.75],
        [1, 0],
    ]


def test_one_of_several_sheets_must_be_named(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    for name, value in (("val", 1.234), ("test", 2.345)):
        sheet = book.create_sheet(name)
        sheet.append(["y", "p"])
        sheet.append(["0,5", value])
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="2 sheets: 'val', 'test'"):
        read_table(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx", sheet="test").numbers("p") == [2.345]


@pytest.mark.parametrize("form", ["clean", "quotes", "parquet", "json lines", "xlsx"])
@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_COLUMNS", "MAX_CELLS"])
def test_a_table_past_a_limit_is_refused(table, monkeypatch, form, limit):
    monkeypatch.setattr(delimited, limit, 2)
    with pytest.raises(InputError, match=r"more than 2 .* the limit for a table"):
        table(FORMS[form])


def test_what_unpacks_past_the_limit_is_refused(table, monkeypatch):
    monkeypatch.setattr(unpacking, "ALWAYS_UNPACKED", 0)
    with pytest.raises(InputError, match="unpacks to more than"):
        table(gzip.compress(b"1,1\n" * 10**6))
    monkeypatch.setattr(tables, "MAX_BYTES", 10**5)
    buffer = io.BytesIO(FORMS["xlsx"])
    with zipfile.ZipFile(buffer, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", " " * 10**6)
    with pytest.raises(InputError, match="unpacks to more than"):
        table(buffer.getvalue())
    repeated = pd.DataFrame({"y": ["x" * 1000] * 1000})
    with pytest.raises(InputError, match="unpacks to more than"):
        table(repeated.to_parquet())


WORDS = st.text("abcXYZé€ ,;|'\"-_", min_size=1, max_size=8).map(str.strip).filter(bool)
ROWS = st.lists(
    st.tuples(
        WORDS | st.sampled_from(["NA", "None", "null"]),
        st.integers(-5, 30_000),
        st.floats(-1e9, 1e9),
    ),
    min_size=1,
    max_size=12,
)


@settings(max_examples=200)
@given(
    rows=ROWS,
    delimiter=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    quirks=st.sets(st.sampled_from(["comma", "title", "index", "gaps", "pad", "1.0", "gzip"])),
)
def test_random_tables_in_random_dialects_read_back(
    tmp_path_factory, rows, delimiter, encoding, newline, quoting, case, quirks
):
    rows = [*rows, ("last", 0, 0.5)]  # one number that shows the decimal mark
    mark, pad = "," if "comma" in quirks else ".", " " * ("pad" in quirks)
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=newline, quoting=quoting)
    if "title" in quirks:
        writer.writerow(["Scores of the second run"])
    writer.writerow([""] * ("index" in quirks) + [case(name) for name in ("word", "whole", "real")])
    for index, (word, whole, real) in enumerate(rows):
        cells = word, f"{whole}{mark}0" if "1.0" in quirks else whole, repr(real).replace(".", mark)
        writer.writerow([index] * ("index" in quirks) + [f"{pad}{cell}{pad}" for cell in cells])
        writer.writerows([[], ["", "", ""]] * ("gaps" in quirks))
    data = text.getvalue().encode(encoding)
    path = tmp_path_factory.getbasetemp() / "random.csv"
    path.write_bytes(gzip.compress(data) if "gzip" in quirks else data)
    read = read_table(path)
    columns = read.labels("word").tolist(), read.labels("whole").tolist(), read.numbers("real")
    assert list(zip(*columns, strict=True)) == rows
