"""A comparison as JSON, as a comment on a pull request, and as the files of a sweep."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from honesteval._utils.files import replacing, to_json
from honesteval._utils.tables import Block, escape_markdown, one_line, render_blocks
from honesteval.comparison.compare import Comparison
from honesteval.comparison.differences import Pair
from honesteval.comparison.groups import Grouped
from honesteval.comparison.layout import comparison_blocks, leading_block, verdict_sentence
from honesteval.comparison.plots import forest_figure
from honesteval.core.errors import listed
from honesteval.report.figures import draw

FORMATS = ("text", "json", "markdown", "latex")


def document(comparison: Comparison, grouped: Sequence[Grouped] = ()) -> dict[str, object]:
    return {
        **comparison.to_json(),
        "groups": [asdict(group) for own in grouped for group in own.groups],
        "group_pairs": [
            {**asdict(pair), "data": own.data, "split": own.split}
            for own in grouped
            for pair in own.study.pairs
        ],
    }


def pull_request(
    pairs: Sequence[Pair],
    everything: Sequence[Block],
    unpaired: Mapping[str, str],
    gates: Sequence[str] = (),
) -> str:
    """Markdown: the gates and the verdicts, the leading metrics, and the rest folded."""
    verdicts = [verdict_sentence(pair, pair.lead[0]) for pair in pairs]
    lines = [f"**{escape_markdown(one_line(line))}**" for line in (*gates, *verdicts)]
    if unpaired:
        lines.append(escape_markdown(one_line(f"Not compared: {listed(unpaired)}.")))
    leading = render_blocks([leading_block(pair) for pair in pairs], "markdown")
    rest = render_blocks(everything, "markdown")
    folded = (
        f"<details>\n<summary>All metrics, and what they cover</summary>\n\n{rest}\n\n</details>"
    )
    return "\n\n".join([*lines, leading, folded] if pairs else [*lines, rest])


def write_comparison(folder: Path, comparison: Comparison) -> list[Path]:
    """Gives the files; none if no two runs were compared."""
    if not comparison.pairs:
        return []
    blocks = comparison_blocks(comparison.pairs, comparison.unpaired)
    texts = {
        folder / "comparison.json": to_json(document(comparison)),
        folder / "comparison.md": pull_request(comparison.pairs, blocks, comparison.unpaired)
        + "\n",
    }
    for path, text in texts.items():
        with replacing(path) as scratch:
            scratch.write_text(text, encoding="utf-8")
    written = list(texts)
    figure, picture = forest_figure(comparison), folder / "comparison.png"
    if figure and draw(figure, picture):
        written.append(picture)
    return written
