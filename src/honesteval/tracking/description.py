"""The Markdown on a run's own page in MLflow."""

import hashlib
import textwrap
from typing import Any

from honesteval._utils.nested import recorded
from honesteval._utils.tables import Block, render_blocks
from honesteval.core import summary
from honesteval.core.folds import folds_of
from honesteval.core.result import Result

NOTE_TAG = "mlflow.note.content"
_DIGEST_TAG = "honesteval.description"
_LONGEST = 5000  # newer servers take a tag of 8,000 characters, older ones only this
_LONGEST_CHECK = 500
_CUT = "\n\nCut short to fit. The rest is under Artifacts."


def of_result(result: Result) -> str:
    """The checks come first, so that a cut never leaves the numbers without them."""
    blocks = []
    if result.checks:
        checks = [(check.code, _start_of(check.message)) for check in result.checks]
        blocks.append(Block("Checks", [("check", "why a number may be wrong"), *checks]))
    scores = {key: result.metrics[key] for key in result.lead}
    rows = [summary.HEADER, *(summary.score_row(key, score) for key, score in scores.items())]
    notes = summary.caution_lines(scores)
    if not result.checks:
        ran = recorded(result.provenance, "evaluation.checks")
        notes.append("No check fired." if ran else "The checks were turned off.")
    split = recorded(result.provenance, "data.split")
    blocks.append(Block(f"Leading metrics, split {split}", rows, notes))
    if folds := folds_of(result.slices, result.provenance):
        leading = folds._replace(
            spreads={key: own for key, own in folds.spreads.items() if key in scores},
            left_out={key: why for key, why in folds.left_out.items() if key in scores},
        )
        each_fold, over_folds = summary.fold_tables(result.metrics, leading, result.lead)
        blocks += [over_folds, each_fold]
    return render_blocks(blocks, "markdown")


def _start_of(message: str) -> str:
    """The tag `check.CODE` has all of it."""
    return textwrap.shorten(message, _LONGEST_CHECK, placeholder=" ...")


def describe(client: Any, run_id: str, markdown: str) -> None:
    """Set the run's description, unless a user has typed one or edited ours."""
    from mlflow.entities import RunTag

    tags = client.get_run(run_id).data.tags
    if tags.get(NOTE_TAG) and _digest(tags[NOTE_TAG]) != tags.get(_DIGEST_TAG):
        return
    note = shortened(_padded(markdown))
    both = [RunTag(NOTE_TAG, note), RunTag(_DIGEST_TAG, _digest(note))]
    client.log_batch(run_id, tags=both, synchronous=True)


def _padded(markdown: str) -> str:
    """MLflow leaves no room between a table's cells, so that their numbers would run together."""
    lines = []
    for line in markdown.splitlines():
        is_row = line.startswith("| ") and line.strip("|-: ")  # and not the rule under a header
        lines.append(line.replace(" | ", " | &emsp;") if is_row else line)
    return "\n".join(lines)


def shortened(markdown: str) -> str:
    """Whole lines only: half a row could end in half a number."""
    if len(markdown) <= _LONGEST:
        return markdown
    whole_lines = markdown[: _LONGEST - len(_CUT) + 1].rpartition("\n")[0]
    return (whole_lines.rstrip() + _CUT).lstrip()


def _digest(note: str) -> str:
    return hashlib.sha256(note.encode(errors="replace")).hexdigest()[:12]
