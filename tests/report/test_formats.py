import csv
import io
import re
import string

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from honesteval._utils.tables import render, rows_of, write_csv

SPECIAL = string.punctuation + "a1 \t\r\n\x00\u2028猫"


def parsed(text):
    return list(csv.reader(io.StringIO(text, newline="")))


@pytest.mark.parametrize(
    "text", ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "\t=1", "\r=1", "  =1", "＝1", "-1-1"]
)
def test_a_formula_stays_text_in_csv(text):
    assert parsed(render([[text], [text]], "csv")) == [["'" + text]] * 2


def test_numbers_stay_numbers_in_csv_with_every_digit():
    row = [-0.1 - 0.2, np.float64(-1e-20), np.int64(-3), "-1", "+0.5", None, np.nan, np.True_]
    expected = ["-0.30000000000000004", "-1e-20", "-3", "-1", "+0.5", "", "", "true"]
    assert parsed(render([row], "csv")) == [expected]


@given(st.lists(st.text(SPECIAL), min_size=2, max_size=4))
def test_any_text_comes_back_from_csv(row):
    (back,) = parsed(render([row], "csv"))
    assert all(cell in (text, "'" + text) for cell, text in zip(back, row, strict=True))


def test_a_file_holds_quotes_line_breaks_and_names_that_are_not_unicode(tmp_path):
    table = {"name": ['a,"b"\r\nc', "猫", "\udcff"], "n": np.arange(3)}
    write_csv(tmp_path / "t.csv", rows_of(table))
    assert parsed((tmp_path / "t.csv").read_bytes().decode()) == [
        ["name", "n"],
        ['a,"b"\r\nc', "0"],
        ["猫", "1"],
        ["\\udcff", "2"],
    ]


def test_markdown_escapes_text_and_aligns_numbers():
    rows = [
        ["name", "value", "ci"],
        ["a|b\n<i>*x*</i> [l](u) `c` $m$ _e_ digits_cnn", 0.5, (-0.25, 0.75)],
        ["\\", None, None],
    ]
    cells = [
        [cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
        for line in render(rows, "markdown").splitlines()
    ]
    escaped = r"a\|b &lt;i&gt;\*x\*&lt;/i&gt; \[l\](u) \`c\` \$m\$ \_e\_ digits_cnn"
    assert cells[1:] == [
        ["---", "--:", "---"],
        [escaped, "0.5000", "[-0.2500, 0.7500]"],
        ["\\\\", "", ""],
    ]


def test_latex_escapes_text_and_sets_minus_signs():
    rows = [["95% & co", "x"], [r"[a]\input{b}_#$~^", -0.5], ["*", 1234]]
    assert [" ".join(line.split()) for line in render(rows, "latex").splitlines()] == [
        r"\begin{tabular}{lr}",
        r"\hline",
        r"95\% \& co & x \\",
        r"\hline",
        r"{[}a{]}\textbackslash{}input\{b\}\_\#\$\textasciitilde{}\textasciicircum{}"
        r" & $-$0.5000 \\",
        r"{*} & 1,234 \\",
        r"\hline",
        r"\end{tabular}",
    ]


@given(st.text(SPECIAL))
def test_no_text_leaves_its_cell(text):
    rows = [["a", "b"], [text, "x"]]
    _, _, line = render(rows, "markdown").split("\n")
    assert re.sub(r"\\.", "", line).count("|") == 3
    assert "<" not in line
    line = render(rows, "latex").split("\n")[4]
    ours = r"\\text\w+\{\}|\\[&%$#_{}]|\{[\[\]*]\}|\$-\$"
    assert re.findall(r"[\\&%$#_{}~^]", re.sub(ours, "", line)) == ["&", "\\", "\\"]
