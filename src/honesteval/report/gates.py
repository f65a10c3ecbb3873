"""Requirements on one run, such as `cls/Acc>=0.9`."""

import math
import operator
import re
from dataclasses import dataclass

from honesteval._utils.text import number
from honesteval.core.errors import InputError, unknown
from honesteval.core.result import Result
from honesteval.core.score import Score, Scores
from honesteval.core.summary import slice_key

_OPERATORS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
}
_FORM = re.compile(
    rf"\s*(.*?[^<>=!\s])\s*({'|'.join(_OPERATORS)})\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*"
)
_ENDS = ("ci_low", "ci_high")


def gated_scores(result: Result) -> Scores:
    """Every score that a gate can name: the metrics, and `slice/COLUMN/VALUE/METRIC`."""
    of_slices = {
        slice_key(column, value, key): score
        for column, values in result.slices.items()
        for value, scores in values.items()
        for key, score in scores.items()
    }
    return result.metrics | {k: s for k, s in of_slices.items() if k not in result.metrics}


@dataclass(frozen=True)
class Gate:
    name: str  # a key, perhaps after `ci_low/` or `ci_high/`
    sign: str
    limit: float

    @classmethod
    def parse(cls, text: str) -> "Gate":
        match = _FORM.fullmatch(text)
        if match is None or not math.isfinite(float(match[3])):
            raise InputError(
                f"{text!r} is not a requirement.\nGive a key, one of {' '.join(_OPERATORS)} and a "
                "number, in quotes that keep the shell from redirecting: 'cls/Acc>=0.9'."
            )
        return cls(match[1], match[2], float(match[3]))

    def judge(self, scores: Scores) -> tuple[bool, str]:
        """Whether it is met, and a line that says why. What has no value meets nothing."""
        score, end = self._find(scores)
        value = score.value if end is None else score.ci and score.ci[end]
        asked = f"{self.name}{self.sign}{self.limit:.15g}"
        if value is None:
            lack = "value" if score.value is None else "interval"
            return False, f"failed: {asked}; there is no {lack} ({score.reason or score.ci_reason})"
        met = self._holds(value)
        line = f"{'passed' if met else 'failed'}: {asked}; it is {self._shown(value)}"
        if met and end is None and self.sign != "==":
            line += self._doubt(score)
        if score.definition.unit == "fraction" and self.limit > 1:
            line += "; this metric is a fraction of 1, not a percentage"
        if score.caution:
            line += f". Caution on its interval: {score.caution}"
        return met, line

    def _find(self, scores: Scores) -> tuple[Score, int | None]:
        prefix, _, key = self.name.partition("/")
        if self.name in scores or prefix not in _ENDS:
            key, end = self.name, None
        else:
            end = _ENDS.index(prefix)
        if key not in scores:
            raise unknown("metric", key, scores)
        return scores[key], end

    def _holds(self, value: float) -> bool:
        return _OPERATORS[self.sign](value, self.limit)

    def _shown(self, value: float) -> str:
        """Every digit, where rounding would put the value on the other side of the limit."""
        rounded = float(number(value).replace(",", ""))
        return number(value) if self._holds(rounded) == self._holds(value) else repr(value)

    def _doubt(self, score: Score) -> str:
        if score.ci is None or all(map(self._holds, score.ci)):
            return ""
        low, high = map(self._shown, score.ci)
        end = "ci_low" if self.sign.startswith(">") else "ci_high"
        return (
            f", but its 95% interval [{low}, {high}] does not pass, so another test set might "
            f"fail. To demand that it does, require {end}/{self.name}"
        )
