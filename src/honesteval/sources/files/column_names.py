"""The class or output that the name of a column stands for."""

import re

_PROB = r"prob(?:s|as?|ability|abilities)?|softmax|p"
_LOG_PROB = r"log[ _]?(?:prob(?:s|as?|ability|abilities)?|softmax)"
_OTHER = r"scores?|pred(?:s|icted|ictions?)?|outputs?|conf(?:idence)?"
_WORD = (
    r"\.?(?:(?:y|pred|predict|predicted|prediction|class)[ _.-]?)?"
    rf"(?:(?P<logits>logits?|{_LOG_PROB})|(?P<probs>{_PROB})|{_OTHER})"
)
SCORE_WORD = re.compile(_WORD, re.IGNORECASE)
_WORD_AND_CLASS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<word>{_WORD}) ?[(\[](?P<name>.+)[)\]]",
        rf"(?P<word>{_WORD})(?:[ _.:]+|-|(?=\d+$))(?:(?:of|class|label)[ _](?=.))?(?P<name>.+)",
        rf"(?P<name>.+?)[ _.-]+(?P<word>{_WORD})",
    )
]


def class_in(column: str) -> str:
    """`spam` of `prob_spam`, `.pred_spam`, `P(spam)` or `spam_score`."""
    parts = None if SCORE_WORD.fullmatch(column) else score_and_class(column)
    return parts["name"] if parts else column


def says_log_probability(column: str) -> bool:
    return re.search(_LOG_PROB, column, re.IGNORECASE) is not None


def class_spellings(columns: list[str]) -> list[list[str]]:
    """The ways to read class names from the columns' names, the most stripped first."""
    start = re.sub(r"[^ _.:(\[=]*$", "", _shared_start(columns))
    end = re.sub(r"[^ _.:)\]]*$", "", _shared_start([name[::-1] for name in columns]))
    stripped = [name[len(start) : len(name) - len(end)] for name in columns]
    ways = [[class_in(name) for name in columns], stripped, columns]
    ways = ways[1:] if any(map(str.__eq__, ways[0], columns)) else ways
    numbered = [re.fullmatch(r"(\D*)(\d{1,6})", name) for name in columns]
    numbers = [int(found[2]) for found in numbered if found]
    if sorted(numbers) != numbers and max(numbers) <= len(numbers) == len(columns):
        ways.append(list(map(str, numbers)))  # as in class1, class10, class2
    return [names for names in ways if len(set(names)) == len(names) and all(names)]


def _shared_start(names: list[str]) -> str:
    first, last = min(names), max(names)
    return first[: next((at for at, char in enumerate(first) if char != last[at]), len(first))]


def score_and_class(name: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(name) for pattern in _WORD_AND_CLASS)), None)
