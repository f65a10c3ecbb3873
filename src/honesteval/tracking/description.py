"""The Markdown on a run's own page in MLflow."""

import hashlib
from typing import Any

NOTE_TAG = "mlflow.note.content"
_DIGEST_TAG = "honesteval.description"
_LONGEST = 5000  # newer servers take a tag of 8,000 characters, older ones only this
_CUT = "\n\nCut short to fit. The rest is under Artifacts."


def describe(client: Any, run_id: str, markdown: str) -> None:
    """Set the run's description, unless a user has typed one or edited ours."""
    from mlflow.entities import RunTag

    tags = client.get_run(run_id).data.tags
    if tags.get(NOTE_TAG) and _digest(tags[NOTE_TAG]) != tags.get(_DIGEST_TAG):
        return
    note = shortened(markdown)
    both = [RunTag(NOTE_TAG, note), RunTag(_DIGEST_TAG, _digest(note))]
    client.log_batch(run_id, tags=both, synchronous=True)


def shortened(markdown: str) -> str:
    """Whole lines only: half a row could end in half a number."""
    if len(markdown) <= _LONGEST:
        return markdown
    whole_lines = markdown[: _LONGEST - len(_CUT) + 1].rpartition("\n")[0]
    return (whole_lines.rstrip() + _CUT).lstrip()


def _digest(note: str) -> str:
    return hashlib.sha256(note.encode(errors="replace")).hexdigest()[:12]
