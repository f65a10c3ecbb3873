"""How often the 95% intervals miss the truth without a caution, and `compare` finds a false gap.

    python benchmarks/coverage.py [NAME ...] [--half chosen|held-out] [--again] [--trials N] [--all]

Trials are kept by scenario in outputs/coverage, and only the missing ones are run. After a change
to a method, pass --again; after one to a scenario, delete its file. Choose methods on the half
`chosen`, and look at the other only then.
"""

import argparse
import json
import re
import sys
import zlib
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import compress, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scenarios import Scenario, find
from threadpoolctl import threadpool_limits
from yardsticks import METHODS, interval_score, yardsticks

from honesteval._utils.tables import render
from honesteval.core.metric import Panel
from honesteval.core.predictions.store import TEST
from honesteval.engine.score import collect_arrays
from honesteval.runs.plan import Plan
from honesteval.stats.estimate import Estimate
from honesteval.stats.intervals import intervals
from honesteval.stats.paired import paired_tests

KEPT = Path(__file__).parent.parent / "outputs" / "coverage"
MOST_FALSE, MOST_TAME_CAUTIONS, MOST_SCORE = 0.07, 0.05, 1.15
YARDSTICK_COVERAGE = 0.93  # a yardstick that covers less sets no limit
FEWEST_TRIALS = 100  # an interval that is given more rarely than this has no score


def panels_of(scenario: Scenario, n: int, trial: int, model: int = 0) -> list[Panel]:
    """One simulated evaluation, by the path that `score` takes."""
    seed = [zlib.crc32(scenario.name.encode()), n, trial]
    generators = (np.random.default_rng([*seed, stream]) for stream in (1, 2 + model))
    return _panels(scenario, scenario.draw(*generators, n), trial)


def _panels(scenario, arrays, seed):
    saved = _saved(scenario, arrays)
    for name, other in arrays.get("sets", {}).items():
        saved.sets[name] = _saved(scenario, other).sets[TEST]
    return [
        Panel(panel.rows, wanted)
        for panel in scenario.task.analyse(saved, scenario.extras, seed).panels
        if (wanted := [m for m in panel.metrics if re.search(scenario.only, m.key)])
    ]


def _saved(scenario, arrays):
    keys = ("targets", "logits", "probs", "predictions", "confidence", "ids", "groups")
    given = {key: arrays.get(key) for key in (*keys, "sample_weight")}
    return collect_arrays(Plan.of(scenario.task), **given)


def values_of(panels: list[Panel]) -> dict[str, float]:
    return {m.key: float(m.reduce(p.rows.observed)[0]) for p in panels for m in p.metrics}


def true_values(scenario: Scenario) -> dict[str, float]:
    if scenario.whole:
        return values_of(_panels(scenario, scenario.whole(), 0))
    return values_of(panels_of(scenario, scenario.population, 0)) | dict(scenario.truth)


def _finite(panel):
    values = values_of([panel])
    return [metric for metric in panel.metrics if np.isfinite(values[metric.key])], values


def our_trial(scenario: Scenario, n: int, trial: int) -> dict[str, dict]:
    """For each metric with an interval: its ends, its caution, and at times a verdict."""
    outcome = defaultdict(dict)
    panels = panels_of(scenario, n, trial)
    for panel in panels:
        for key, found in intervals(panel.rows, *_finite(panel), trial).items():
            if isinstance(found, Estimate):
                outcome[key] = {"ends": found.ci, "caution": found.caution is not None}
    if scenario.compared and n == min(scenario.sizes):
        for a, b in zip(panels, panels_of(scenario, n, trial, model=1), strict=True):
            finite = np.isfinite([list(values_of([panel]).values()) for panel in (a, b)])
            pairs = compress(zip(a.metrics, b.metrics, strict=True), finite.all(axis=0))
            for key, test in paired_tests(a.rows, b.rows, list(pairs), trial).items():
                if isinstance(test, Estimate):
                    low, high = test.ci
                    outcome[key]["false"] = not (low <= 0 <= high or test.caution)
    return outcome


def yardstick_trial(scenario: Scenario, n: int, trial: int) -> dict[str, dict]:
    found = {}
    for panel in panels_of(scenario, n, trial):
        found |= yardsticks(panel.rows, *_finite(panel), trial)
    return found


def simulate(scenario: Scenario, kept: dict, most_trials: int = sys.maxsize) -> dict:
    """Adds to `kept` the trials that it lacks."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        kept["truth"] = kept.get("truth") or true_values(scenario)
        for part, run in (("ours", our_trial), ("yardsticks", yardstick_trial)):
            for n, trials in scenario.sizes.items():
                done = kept.setdefault(part, {}).setdefault(str(n), [])
                most = scenario.yardstick_trials if part == "yardsticks" else trials
                done += [
                    run(scenario, n, t) for t in range(len(done), min(trials, most, most_trials))
                ]
    return kept


class Cell(NamedTuple):
    """One metric at one size, in shares of the trials that gave an interval or a test."""

    missed: float
    silently_missed: float  # of all trials
    cautioned: float
    score: float | None  # our mean interval score over the best yardstick's
    false: float | None

    def shortfalls(self, scenario: Scenario) -> list[str]:
        beyond = {
            "misses": self.silently_missed > scenario.most_misses,
            "cautions": scenario.tame and self.cautioned > MOST_TAME_CAUTIONS,
            "score": (self.score or 0) > MOST_SCORE,
            "false": (self.false or 0) > MOST_FALSE,
        }
        return [target for target, missed in beyond.items() if missed]


def cells_of(kept: dict, n: str) -> dict[str, Cell]:
    trials = list(zip_longest(kept["ours"][n], kept["yardsticks"][n], fillvalue={}))
    keys = dict.fromkeys(key for ours, _ in trials for key in ours if "ends" in ours[key])
    return {
        key: _cell([ours.get(key, {}) | others.get(key, {}) for ours, others in trials], truth)
        for key, truth in kept["truth"].items()
        if key in keys
    }


def _cell(outcomes, truth):
    given = [outcome for outcome in outcomes if "ends" in outcome]
    missed, scores = {}, {}
    rivalled = sum("percentile" in outcome for outcome in given)  # the first so many
    for method in ("ends", *(name for name in METHODS if name in given[0])):
        ends = np.array([outcome[method] for outcome in given if method in outcome])
        missed[method] = (truth < ends[:, 0] - 1e-12) | (truth > ends[:, 1] + 1e-12)
        scores[method] = np.mean([interval_score(own, truth) for own in ends[: rivalled or None]])
    ours, cautioned = scores.pop("ends"), np.array([outcome["caution"] for outcome in given])
    rivals = [own for name, own in scores.items() if 1 - missed[name].mean() >= YARDSTICK_COVERAGE]
    verdicts = [outcome["false"] for outcome in outcomes if "false" in outcome]
    judged = rivals and len(given) >= min(FEWEST_TRIALS, len(outcomes))
    return Cell(
        missed=missed["ends"].mean(),
        silently_missed=(missed["ends"] & ~cautioned).sum() / len(outcomes),
        cautioned=cautioned.mean(),
        score=(ours / min(rivals) if min(rivals) else np.inf) if judged else None,
        false=np.sum(verdicts) / len(outcomes) if verdicts else None,
    )


def _figures(cell):
    shares = cell.missed, cell.silently_missed, cell.cautioned, cell.false
    shown = ["" if share is None else f"{share:.1%}" for share in shares]
    return *shown, "" if cell.score is None else f"{cell.score:.2f}"


def _worst(cells):
    columns = zip(*cells, strict=True)
    return Cell(*(max((v for v in column if v is not None), default=None) for column in columns))


def tables(scenarios: dict[str, Scenario], results: dict[str, dict], everything: bool) -> str:
    """The worst metric of each scenario and size, and then each miss (or each metric) alone."""
    header = ("Missed", "Without caution", "Cautioned", "False", "Score")
    summary = [("Scenario", "Half", "n", "Trials", "Metrics", *header)]
    details = [("Scenario", "n", "Metric", *header, "Target missed")]
    for name, result in results.items():
        half = "held-out" if scenarios[name].held_out else "chosen"
        for n, trials in result["ours"].items():
            cells = cells_of(result, n)
            worst = _figures(_worst(cells.values()))
            summary.append((name, half, int(n), len(trials), len(cells), *worst))
            for key, cell in cells.items():
                if (missed := cell.shortfalls(scenarios[name])) or everything:
                    details.append((name, int(n), key, *_figures(cell), ", ".join(missed)))
    return "\n\n".join(render(table, "markdown") for table in (summary, details))


def kept_and_simulated(name: str, again: bool, trials: int) -> dict:
    file = KEPT / (re.sub(r"\W+", "-", name) + ".json")
    kept = json.loads(file.read_text()) if file.exists() else {}
    if again:
        kept.pop("ours", None)
    with threadpool_limits(1):  # each process has a core
        kept = simulate(find()[name], kept, trials)
    file.write_text(json.dumps(kept))
    print(f"done: {name}", file=sys.stderr)
    return kept


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="scenarios; all by default")
    parser.add_argument("--half", choices=("chosen", "held-out"), help="only those of this half")
    parser.add_argument("--again", action="store_true", help="forget our kept intervals")
    parser.add_argument("--trials", type=int, default=sys.maxsize, help="stop at so many")
    parser.add_argument("--all", action="store_true", help="list every metric, not only misses")
    args, scenarios = parser.parse_args(), find()
    if unknown := set(args.names) - set(scenarios):
        parser.error(f"no scenario {sorted(unknown)}; choose from {list(scenarios)}")
    names = args.names or list(scenarios)
    if args.half:
        names = [name for name in names if scenarios[name].held_out == (args.half == "held-out")]
    KEPT.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor() as pool:
        results = pool.map(partial(kept_and_simulated, again=args.again, trials=args.trials), names)
        print(tables(scenarios, dict(zip(names, results, strict=True)), args.all))


if __name__ == "__main__":
    main()
