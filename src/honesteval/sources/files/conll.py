"""CoNLL files: a line for each word with its tags, and blank lines between sentences."""

import contextlib
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from honesteval._utils.encodings import decoded
from honesteval._utils.files import PathLike
from honesteval._utils.text import counted, shortened
from honesteval.core.arrays import Array, cut_at
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError
from honesteval.core.weights import MIN_CLUSTERS
from honesteval.metrics.entities import OUTSIDE, type_of
from honesteval.sources.files import unpacking
from honesteval.sources.files.prediction_file import PREDICTIONS, TARGETS
from honesteval.sources.files.tables import MAX_BYTES

_LAYOUT = "a line for each word, with its tag last, and a blank line after each sentence"
_CELL = re.compile(r"[^ \t]+")  # other white space, such as a non-breaking space, may be a word
_COMMENT = re.compile(r"#[ \t]+\S")
_NEW_DOCUMENT = re.compile(r"[ \t]*-DOCSTART-(?:[ \t]|$)|# newdoc\b")
_HEADERS = {*TARGETS, *PREDICTIONS, "tag", "tags", "ner", "ner tag", "ner tags", "pos", "upos"}
_LONGEST_SENTENCE = 500  # words; of a file that has just one


@dataclass(frozen=True)
class Conll:
    """`columns` and `lines` have an entry for each word, through all the sentences."""

    path: Path
    encoding: str
    columns: list[list[str]]
    lines: Array
    lengths: Array  # of the sentences
    documents: Array | None  # the number of each sentence's, if there are several
    n_comments: int

    @cached_property
    def starts(self) -> Array:
        return self.lengths.cumsum() - self.lengths

    @cached_property
    def word_column(self) -> int:
        """The first, unless that numbers the words of each sentence."""
        places = np.arange(len(self.lines)) - np.repeat(self.starts, self.lengths)
        first = self.columns[0]
        if len(self.columns) < 3 or first[0] not in ("0", "1"):
            return 0
        return int(first == (places + int(first[0])).astype(str).tolist())

    @property
    def form(self) -> dict[str, str]:
        return {"format": "conll", "encoding": self.encoding}

    def where(self, word: int) -> str:
        return f"line {self.lines[word]:,} of {self.path}"

    def by_sentence(self, cells: list[str]) -> list[list[str]]:
        return list(cut_at(cells, self.lengths.cumsum()))

    def column(self, choice: str, option: str) -> int:
        """The index of `column3`, which was given as `option`."""
        names = [f"column{at}" for at in range(1, len(self.columns) + 1)]
        if choice.lower() not in names:
            raise InputError(
                f"{option} is {choice!r}, and {self.path} has {counted(len(names), 'column')}, "
                f"without names.\nName one by its place, such as {names[-1]}."
            )
        return names.index(choice.lower())

    def tags(self, column: int) -> list[str]:
        cells = self.columns[column]
        if "" in cells:
            raise InputError(
                f"{self.where(cells.index(''))} has no tag in column{column + 1}.\n"
                "Fill it in; O marks a word outside any entity."
            )
        return cells

    def doubt_column_before(self, column: int, option: str) -> None:
        """The file may hold both labels and predictions."""
        if column - 1 <= self.word_column:
            return
        before, own = self.columns[column - 1], self.columns[column]
        if before != own and len(set(before)) > 1 and are_alike(before, own):
            doubt(
                "ambiguous-columns",
                f"column{column + 1} of {self.path} was read, and column{column} holds such tags "
                f"too. Name the one that is meant with {option}.",
            )

    def as_groups(self) -> Array | None:
        """The documents, unless they are too few to give any interval."""
        if self.documents is None or self.documents.max() >= MIN_CLUSTERS:
            return self.documents
        doubt(
            "ungrouped-samples",
            f"{self.path} has only {self.documents.max()} documents, so intervals resample its "
            "sentences, and do not cover how other documents would differ.",
        )
        return None


def entity_types(cells: list[str]) -> set[str] | None:
    """None unless most cells are tags of entities: even among words there is an E-mail."""
    counts = Counter(cells)
    types = {tag: own for tag in counts if (own := type_of(tag))}
    n_tags = counts[OUTSIDE] + sum(counts[tag] for tag in types)
    return set(types.values()) if 2 * n_tags > len(cells) else None


def are_alike(first: list[str], second: list[str]) -> bool:
    """Whether two columns can be a labelling and its prediction."""
    types, others = entity_types(first), entity_types(second)
    if types is not None and others is not None:
        return bool(types & others) or not (types and others)
    known = set(first)
    return types is others and 2 * sum(tag in known for tag in second) >= len(second)


def read_conll(path: PathLike) -> Conll:
    file = unpacking.existing(path)
    text, encoding = _text(file)
    lines = text.split("\n")
    comments = _comments(lines)
    numbers: list[int] = []
    starts, documents = [], []
    document, is_open = 0, False
    for number, line in enumerate(lines, 1):
        if _NEW_DOCUMENT.match(line):
            document, is_open = document + 1, False
        elif not line.strip():
            is_open = False
        elif is_open or number not in comments:
            if not is_open:
                starts.append(len(numbers))
                documents.append(document)
            numbers.append(number)
            is_open = True
    if not numbers:
        raise InputError(f"{file} has no words.\nWrite {_LAYOUT}.")
    distinct, places = np.unique(documents, return_inverse=True)
    conll = Conll(
        file,
        encoding,
        _columns([lines[number - 1] for number in numbers], numbers, file),
        np.array(numbers),
        np.diff([*starts, len(numbers)]),
        places + 1 if len(distinct) > 1 else None,
        len(comments.difference(numbers)),
    )
    _refuse_table(conll)
    _doubt_sentences(conll)
    return conll


def seems_to_mark_entities(path: Path) -> bool:
    """By its start alone, for a file that was read as something else."""
    head = ""
    with contextlib.suppress(InputError):
        head = unpacking.first_bytes(path, 2**14).decode(errors="replace")
    ends = [line.split()[-1] for line in head.splitlines() if line.strip()]
    n_marks = sum(len(end) > 1 and type_of(end) is not None for end in ends)
    has_sentences = re.search(r"\n\s*\n", head) is not None
    return has_sentences and n_marks > 0 and 2 * (n_marks + ends.count("O")) > len(ends)


def _text(file: Path) -> tuple[str, str]:
    with unpacking.unpacked(file, MAX_BYTES) as plain:
        unpacking.refuse_above(plain.stat().st_size, MAX_BYTES, file)
        data = plain.read_bytes()
    found = decoded(data)
    if found is None or "\0" in found[0]:
        raise InputError(f"{file} is no CoNLL text.\nSave it in UTF-8, with {_LAYOUT}.")
    text, encoding = found
    # `paste` leaves the carriage returns of a Windows file within the lines.
    text = text.removesuffix("\x1a").replace("\r", "" if "\n" in text else "\n")
    if re.match(r'\s*(\[\s*)?\{\s*"\w[^\n]*":|\s*\[\s*\[\s*["\d]', text):
        raise InputError(
            f"{file} holds JSON, and no CoNLL text.\nWrite {_LAYOUT}; or an object for each "
            "sentence, in a file that ends in .jsonl."
        )
    return text, encoding


def _comments(lines: list[str]) -> set[int]:
    """The numbers of the lines that are comments if they come before a sentence.

    `# O` is the word # with its tag, and `# id 7` is not, though it may have as many cells.
    """
    marked = {number for number, line in enumerate(lines, 1) if _COMMENT.match(line)}
    if not marked:
        return marked
    rows = [_CELL.findall(line) for line in lines if line.strip() and not _COMMENT.match(line)]
    width, tags = _usual(list(map(len, rows)) or [0]), {row[-1] for row in rows}

    def is_word(line: str) -> bool:
        cells = _CELL.findall(line)
        if line[1] == "\t" and len(cells) == width:
            return True
        last = cells[-1]
        is_tag = last in tags or type_of(last) is not None or not re.search("[a-z0-9]", last)
        return is_tag and len(cells) <= width and "=" not in cells[1:-1]

    return {number for number in marked if not is_word(lines[number - 1])}


def _usual(widths: list[int]) -> int:
    return Counter(widths).most_common(1)[0][0]


def _columns(lines: list[str], numbers: list[int], file: Path) -> list[list[str]]:
    if re.fullmatch(r"1(-\d+)?(\t[^\t]+){9}", lines[0].strip()):
        raise InputError(
            f"line {numbers[0]:,} of {file} has the ten columns of CoNLL-U, whose last is no tag."
            "\nKeep the word and its part of speech: "
            "awk -F'\\t' '!NF {print} $1 ~ /^[0-9]+$/ {print $2 \"\\t\" $4}'"
        )
    # One flat list, since a list for each of a million lines keeps the garbage collector busy.
    cells, widths = _cells(lines, by_tabs=False)
    if min(widths) < max(widths) and "\t" in lines[0]:  # then a word may hold a space, or be one
        by_tabs = _cells(lines, by_tabs=True)
        if by_tabs[1].count(_usual(by_tabs[1])) > widths.count(_usual(widths)):
            cells, widths = by_tabs
    width = _usual(widths)
    if min(widths) < max(widths):
        at = next(at for at, own in enumerate(widths) if own != width)
        remedy = "If a word holds a space, put tabs between all columns."
        if widths[at] < width:
            remedy = "Fill in what it lacks."
        raise InputError(
            f"line {numbers[at]:,} of {file} has {counted(widths[at], 'column')}, and most have "
            f"{width:,}: {shortened(lines[at], 60)!r}.\n{remedy} A CoNLL file has {_LAYOUT}."
        )
    return [cells[at::width] for at in range(width)]


def _cells(lines: list[str], by_tabs: bool) -> tuple[list[str], list[int]]:
    """All of them, and how many each line has."""
    cells: list[str] = []
    widths = []
    for line in lines:
        line = line.rstrip()
        own = [cell.strip(" ") for cell in line.split("\t")] if by_tabs else _CELL.findall(line)
        cells += own
        widths.append(len(own))
    return cells, widths


def _refuse_table(conll: Conll) -> None:
    """Its cells would pass for parts of speech, and give a token accuracy."""
    last = conll.columns[-1]
    odd = [cell for cell in last if len(cell) > 2 and re.search('[,;"]', cell)]
    if 2 * len(odd) > len(last):
        raise InputError(
            f"{conll.where(last.index(odd[0]))} has {shortened(odd[0], 60)!r} for a tag, and most "
            "lines are like it.\nPut tabs or spaces between the columns, and no quotes around them."
        )
    if last[0].lower().replace("_", " ") in _HEADERS - {"y"} and last.count(last[0]) == 1:
        is_named = conll.columns[0][0].lower().startswith(("word", "token", "form", "sent", "id"))
        if is_named or not last[0].isupper():
            raise InputError(
                f"{conll.where(0)} ends in {last[0]!r}, as a header would.\n"
                "Delete it: the columns of a CoNLL file go by their places."
            )


def _doubt_sentences(conll: Conll) -> None:
    """An entity ends with its sentence, so the blank lines decide what is counted."""
    n_words, n_sentences = len(conll.lines), len(conll.lengths)
    if n_sentences == 1 and n_words > _LONGEST_SENTENCE:
        cause = f"has no blank line between its {n_words:,} words, so they are one sentence"
    elif n_sentences == n_words > 1:
        cause = "has a blank line after every word, so each is a sentence"
    else:
        return
    doubt("ambiguous-rows", f"{conll.path} {cause}. Put one after each sentence, and only there.")
