"""How often the 95% intervals hold the truth, and how often `compare` finds a false difference.

    python benchmarks/coverage.py [NAME ...] [--again] [--trials N] [--all] [--docs]

Trials are kept by scenario in outputs/coverage, and only the missing ones are run. After a change
to the code, pass --again.
"""

import argparse
import json
import re
import sys
import time
import zlib
from collections import defaultdict
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scenarios import Scenario, find

from honesteval._utils.tables import render
from honesteval.core.metric import Panel
from honesteval.core.predictions.store import TEST
from honesteval.engine.score import collect_arrays
from honesteval.runs.plan import Plan
from honesteval.stats.intervals import intervals
from honesteval.stats.paired import Test, paired_tests
from honesteval.stats.resampling import resample

KEPT = Path(__file__).parent.parent / "outputs" / "coverage"
PAGE = Path(__file__).parent.parent / "docs" / "intervals.md"
LEAST_COVERAGE, MOST_FALSE = 0.93, 0.07
FEWEST_TRIALS = 50  # an interval that is given more rarely than this is not judged
WIDTH_EVERY = 8  # trials; the percentile bootstrap is only a yardstick


def panels_of(scenario: Scenario, n: int, trial: int, model: int = 0) -> list[Panel]:
    """One simulated evaluation, by the path that `score` takes."""
    seed = [zlib.crc32(scenario.name.encode()), n, trial]
    generators = (np.random.default_rng([*seed, stream]) for stream in (1, 2 + model))
    arrays = scenario.draw(*generators, n)
    saved = _saved(scenario, arrays)
    for name, other in arrays.get("sets", {}).items():
        saved.sets[name] = _saved(scenario, other).sets[TEST]
    return [
        Panel(panel.rows, wanted)
        for panel in scenario.task.analyse(saved, scenario.extras, trial).panels
        if (wanted := [m for m in panel.metrics if re.search(scenario.only, m.key)])
    ]


def _saved(scenario, arrays):
    keys = ("targets", "logits", "probs", "predictions", "confidence", "ids", "groups")
    given = {key: arrays.get(key) for key in (*keys, "sample_weight")}
    return collect_arrays(Plan.of(scenario.task), **given)


def values_of(panels: list[Panel]) -> dict[str, float]:
    return {m.key: float(m.reduce(p.rows.observed)[0]) for p in panels for m in p.metrics}


def true_values(scenario: Scenario) -> dict[str, float]:
    return values_of(panels_of(scenario, scenario.population, 0)) | dict(scenario.truth)


def one_trial(scenario: Scenario, n: int, trial: int, truth: dict[str, float]) -> dict[str, dict]:
    """For each metric with an interval: whether it held, and at times its width and a verdict."""
    outcome = defaultdict(dict)
    panels = panels_of(scenario, n, trial)
    for panel in panels:
        values = values_of([panel])
        finite = [metric for metric in panel.metrics if np.isfinite(values[metric.key])]
        found = intervals(panel.rows, finite, values, trial)
        given = [metric for metric in finite if found[metric.key].ci]
        for metric in given:
            low, high = found[metric.key].ci
            outcome[metric.key]["held"] = low <= truth[metric.key] <= high
        if trial % WIDTH_EVERY == 0:
            draws = resample(panel.rows, [metric.reduce for metric in given], trial)
            for metric, drawn in zip(given, draws, strict=True):
                ends = found[metric.key].ci, np.nanquantile(drawn, [0.025, 0.975])
                outcome[metric.key]["widths"] = np.diff(ends)[:, 0].tolist()
                outcome[metric.key]["limit"] = 1.7 if metric.residuals else 1.4
    if scenario.compared and n == min(scenario.sizes):
        for a, b in zip(panels, panels_of(scenario, n, trial, model=1), strict=True):
            finite = np.isfinite([list(values_of([panel]).values()) for panel in (a, b)])
            pairs = compress(zip(a.metrics, b.metrics, strict=True), finite.all(axis=0))
            for key, test in paired_tests(a.rows, b.rows, list(pairs), trial).items():
                if isinstance(test, Test):
                    outcome[key]["told_apart"] = test.p_value < 0.05
    return outcome


def simulate(scenario: Scenario, kept: dict, most_trials: int = sys.maxsize) -> dict:
    """Adds to `kept` the trials that it lacks."""
    started = time.process_time()
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        for n, trials in scenario.sizes.items():
            done = kept.setdefault("trials", {}).setdefault(str(n), [])
            for trial in range(len(done), min(trials, most_trials)):
                kept["truth"] = kept.get("truth") or true_values(scenario)
                done.append(one_trial(scenario, n, trial, kept["truth"]))
    kept["seconds"] = kept.get("seconds", 0) + time.process_time() - started
    return kept


class Cell(NamedTuple):
    """One metric at one size. `width` is the mean width over the percentile bootstrap's."""

    coverage: float
    width: float
    limit: float
    false: float | None


def cells_of(trials: list[dict]) -> dict[str, Cell]:
    seen = defaultdict(lambda: defaultdict(list))
    for outcome in trials:
        for key, facts in outcome.items():
            for name, fact in facts.items():
                seen[key][name].append(fact)
    cells = {}
    for key, facts in seen.items():
        if facts["widths"] and len(facts["held"]) >= min(FEWEST_TRIALS, len(trials)):
            ours, percentile = np.sum(facts["widths"], axis=0)
            width = ours / percentile if percentile else np.inf
            false = np.mean(facts["told_apart"]) if facts["told_apart"] else None
            cells[key] = Cell(np.mean(facts["held"]), width, facts["limit"][0], false)
    return cells


def tables(scenarios: dict[str, Scenario], results: dict[str, dict], everything: bool) -> str:
    """A row for each scenario and size, and then each miss (or each metric) on its own."""

    def percent(share):
        return "" if share is None else f"{share:.1%}"

    summary = [("Scenario", "n", "Trials", "Metrics", "Least coverage", "Median width", "False")]
    details = [("Scenario", "n", "Metric", "Coverage", "Width", "False")]
    for name, result in results.items():
        for n, trials in result["trials"].items():
            if not (cells := cells_of(trials)):
                continue
            coverages, widths, _, rates = zip(*cells.values(), strict=True)
            most = max((rate for rate in rates if rate is not None), default=None)
            figures = percent(min(coverages)), f"{np.median(widths):.2f}", percent(most)
            summary.append((name, int(n), len(trials), len(cells), *figures))
            for key, (coverage, width, limit, false) in cells.items():
                wide = width > limit and not scenarios[name].rare
                if everything or wide or coverage < LEAST_COVERAGE or (false or 0) > MOST_FALSE:
                    figures = percent(coverage), f"{width:.2f}", percent(false)
                    details.append((name, int(n), key, *figures))
    title = "Every metric:" if everything else "Misses:"
    return "\n\n".join([render(summary, "markdown"), title, render(details, "markdown")])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="scenarios; all by default")
    parser.add_argument("--again", action="store_true", help="forget the kept trials")
    parser.add_argument("--trials", type=int, default=sys.maxsize, help="stop at so many")
    parser.add_argument("--docs", action="store_true", help="put the tables at the manual's end")
    parser.add_argument("--all", action="store_true", help="list every metric, not only misses")
    args = parser.parse_args()
    scenarios, results = find(), {}
    if unknown := set(args.names) - set(scenarios):
        parser.error(f"no scenario {sorted(unknown)}; choose from {list(scenarios)}")
    KEPT.mkdir(parents=True, exist_ok=True)
    for name in args.names or scenarios:
        file = KEPT / (re.sub(r"\W+", "-", name) + ".json")
        kept = json.loads(file.read_text()) if file.exists() and not args.again else {}
        results[name] = simulate(scenarios[name], kept, args.trials)
        if args.trials:
            file.write_text(json.dumps(kept))
        print(f"{name}: {kept['seconds']:.0f} s of CPU so far", file=sys.stderr)
    print(text := tables(scenarios, results, args.all))
    if args.docs:
        PAGE.write_text(f"{PAGE.read_text().partition('| Scenario')[0]}{text}\n")


if __name__ == "__main__":
    main()
