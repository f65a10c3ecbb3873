"""Writes docs/metrics.md from the definitions that the contract's cases yield.

cd tests && python -m contract.metric_reference
"""

import re
from pathlib import Path

from contract.case import all_cases

PAGE = Path(__file__).parents[2] / "docs" / "metrics.md"
HEAD = """\
# Metrics

<!-- Generated from the code: cd tests && python -m contract.metric_reference -->

Each definition here is the one that `results.json` stores beside the value. It spells out the
options that decide the number (bins, a level, the positive class, the OOD criterion), so yours may
differ in those. Which keys a run has depends on its task's options, its sets and `metrics=`.

- Counts are int64 and sums float64, whatever the model's precision. Logs are natural.
- Batch size, row order and input dtype change no value. Ties never break by position;
  detections of equal score go by image id and then by their order in the image, as in COCO.
- An undefined or infinite value is null, with a `reason`.
- `post/KEY` is `KEY` after post-processing, and `shift/KEY` on a shifted set. Named sets add their
  name: `shift/blur3/cls/Acc`, `ood/photos/AUROC`.
- The number in `cls/Top3Acc`, `cls/FPR80`, `ood/FPR95_ID`, `sc/Cov@10Risk` or `sc/Risk@90Cov` may
  be any other, on request.
- Keys that end in a class, a step or a name of yours are examples: `ins/PQ/0`, `time/Acc/t0`,
  `ins/MAE/energy`, `rec/square`, `det/AP/cat`.

In the tables, p is the predicted distribution (an ensemble's mean), and confidence its maximum.
"""
BETTER = {True: "higher", False: "lower", None: ""}


def page(results):
    """A table a task. Where cases define a key differently, the first stands."""
    tables = {}
    for result in results:
        for key, score in result.metrics.items():
            title = "Any model" if key.startswith("cplx/") else result.task
            tables.setdefault(title, {}).setdefault(key, score.definition)
    sections = [HEAD]
    for title in sorted(tables, key=lambda title: (title == "Any model", title)):
        lines = [f"## {title.replace('_', ' ').capitalize()}\n"]
        lines += ["| Key | Definition | Unit | Better |", "|---|---|---|---|"]
        for key, definition in _by_family(tables[title]):
            text = re.sub(r"([|*<])", r"\\\1", definition.text)
            better = BETTER[definition.higher_is_better]
            lines.append(f"| `{key}` | {text} | {definition.unit} | {better} |")
        sections.append("\n".join(lines) + "\n")
    return "\n".join(sections)


def _by_family(definitions):
    """Without the keys that only repeat another, under a prefix or for a further number."""

    def repeats(key):
        parts = key.split("/")
        tails = ["/".join(parts[start:]) for start in range(1, len(parts))]
        prefixed = parts[0] in ("post", "shift") and any(tail in definitions for tail in tails)
        return prefixed or bool(re.search(r"/t?[1-9]\d*$", key))

    def family(key):
        return re.split("[/_]", key)[0]

    families = [family(key) for key in definitions]
    own = [item for item in definitions.items() if not repeats(item[0])]
    return sorted(own, key=lambda item: families.index(family(item[0])))


if __name__ == "__main__":
    PAGE.write_text(page(case.run(case.sets()) for case in all_cases()), encoding="utf-8")
