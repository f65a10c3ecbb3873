"""What a finished sweep prints and leaves in its folder: its jobs, their comparison, one page."""

import itertools
from pathlib import Path
from typing import Any

from honesteval._utils.tables import Block
from honesteval.app.listing import score_cells, warnings_of
from honesteval.core.errors import warn
from honesteval.core.result import Result
from honesteval.report.canvas import optional

PAGE = "sweep.html"
Job = dict[str, Any]  # as sweep.json holds it


def write_summaries(
    folder: Path, title: str, jobs: list[Job], results: dict[int, Result]
) -> tuple[list[Path], str | None]:
    """The files, and the table and its verdicts as Markdown."""
    from honesteval.comparison.compare import compare_sweep
    from honesteval.comparison.files import write_comparison
    from honesteval.comparison.layout import first_metric_blocks
    from honesteval.comparison.table.build import build_table
    from honesteval.comparison.table.page import page_as_markdown, write_page

    comparison = compare_sweep(list(results.values()))
    files, table = write_comparison(folder, comparison), None
    with optional(PAGE):
        table = build_table(list(results.values()))
    if table is None:
        return files, None
    table.notes[:0] = [
        f"Missing: job {job['job']} ({' '.join(job['overrides'])}), which failed."
        for job in jobs
        if not job["saved"]
    ]
    blocks = [Block("Jobs", job_rows(jobs, results)), *first_metric_blocks(comparison.pairs)]
    write_page(folder / PAGE, table, title, blocks)
    return [*files, folder / PAGE], page_as_markdown(table)


def warn_of_misnamed_splits(results: list[Result]) -> None:
    """No job can see this alone, and the table would show one set of samples as two."""
    from honesteval.comparison.pairing import one_set_as_two_splits

    messages = [one_set_as_two_splits(a, b) for a, b in itertools.combinations(results, 2)]
    for message in dict.fromkeys(messages):
        if message:
            warn(message)


def job_rows(jobs: list[Job], results: dict[int, Result]) -> list[list[str]]:
    """A row a job: the overrides that differ, and the leading metrics."""
    settings = [dict(word.partition("=")[::2] for word in job["overrides"]) for job in jobs]
    keys = dict.fromkeys(key for own in settings for key in own)
    varied = [key for key in keys if len({own.get(key) for own in settings}) > 1]
    metrics = list(dict.fromkeys(key for result in results.values() for key in result.lead))

    def cells(job: Job) -> list[str]:
        result = results.get(job["job"])
        failed = ["FAILED"] if job["error"] else []
        if result is None:
            return [*[""] * len(metrics), ", ".join(failed)]
        return [*score_cells(result, metrics), ", ".join([*failed, *warnings_of(result, metrics)])]

    rows = [
        [str(job["job"]), *(own.get(key, "").strip("'") for key in varied), *cells(job)]
        for job, own in zip(jobs, settings, strict=True)
    ]
    return [["job", *varied, *metrics, "warnings"], *rows]
