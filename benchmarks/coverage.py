"""How often the 95% intervals hold the truth, and how often `compare` finds a false difference.

    python benchmarks/coverage.py [NAME ...] [--again] [--trials N] [--all]

Results are kept by scenario in outputs/coverage, so a part can be run again on its own.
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

import numpy as np
from scenarios import Scenario, find

from honesteval.core.metric import Panel
from honesteval.core.plan import Plan
from honesteval.core.store import TEST
from honesteval.engine.columns import sample_columns
from honesteval.engine.score import _adopt
from honesteval.report.formats import render
from honesteval.stats.intervals import intervals
from honesteval.stats.paired import Test, paired_tests
from honesteval.stats.resampling import resample

KEPT = Path(__file__).parent.parent / "outputs" / "coverage"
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
    kind = next(kind for kind in ("logits", "probs", "predictions") if kind in arrays)
    given = {key: arrays.get(key) for key in ("targets", kind, "confidence")}
    columns = sample_columns(arrays.get("groups"), None)
    return _adopt(Plan.of(scenario.task), kind, given, arrays.get("ids"), columns)


def values_of(panels: list[Panel]) -> dict[str, float]:
    return {m.key: float(m.reduce(p.rows.whole)[0]) for p in panels for m in p.metrics}


def true_values(scenario: Scenario) -> dict[str, float]:
    return values_of(panels_of(scenario, scenario.population, 0)) | dict(scenario.truth)


def finite_metrics(panel: Panel, values: dict[str, float]) -> list:
    return [metric for metric in panel.metrics if np.isfinite(values[metric.key])]


def measure(scenario: Scenario, n: int, trials: int, truth: dict[str, float]) -> dict[str, dict]:
    """For each metric: in how many trials it had an interval, their coverage, and their width."""
    held, widths, limits = defaultdict(list), defaultdict(list), {}
    for trial in range(trials):
        for panel in panels_of(scenario, n, trial):
            values = values_of([panel])
            finite = finite_metrics(panel, values)
            found = intervals(panel.rows, finite, values, trial)
            given = [metric for metric in finite if found[metric.key].ci]
            for metric in given:
                low, high = found[metric.key].ci
                held[metric.key].append(low <= truth[metric.key] <= high)
                limits[metric.key] = None if scenario.rare else 1.7 if metric.residuals else 1.4
            if trial % WIDTH_EVERY == 0:
                draws = resample(panel.rows, [metric.reduce for metric in given], trial)
                for metric, drawn in zip(given, draws, strict=True):
                    ends = found[metric.key].ci, np.nanquantile(drawn, [0.025, 0.975])
                    widths[metric.key].append(np.diff(ends)[:, 0])
    cells = {}
    for key, hits in held.items():
        ours, percentile = np.sum(widths[key] or [[1, 1]], axis=0)
        cells[key] = {
            "trials": len(hits),
            "coverage": float(np.mean(hits)),
            "width": float(ours / percentile),
            "limit": limits[key],
        }
    return cells


def false_differences(scenario: Scenario, n: int, trials: int) -> dict[str, float]:
    """For each metric: how often two equally good models are told apart."""
    told = defaultdict(list)
    for trial in range(trials):
        first, second = (panels_of(scenario, n, trial, model) for model in (0, 1))
        for a, b in zip(first, second, strict=True):
            finite = np.isfinite([list(values_of([panel]).values()) for panel in (a, b)])
            pairs = compress(zip(a.metrics, b.metrics, strict=True), finite.all(axis=0))
            for key, test in paired_tests(a.rows, b.rows, list(pairs), trial).items():
                told[key].append(isinstance(test, Test) and test.p_value < 0.05)
    return {key: float(np.mean(verdicts)) for key, verdicts in told.items()}


def simulate(scenario: Scenario, most_trials: int | None = None) -> dict:
    started = time.process_time()
    sizes = {n: min(trials, most_trials or trials) for n, trials in scenario.sizes.items()}
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        truth = true_values(scenario)
        cells = {n: measure(scenario, n, trials, truth) for n, trials in sizes.items()}
        false = false_differences(scenario, *min(sizes.items())) if scenario.compared else {}
    return {"sizes": cells, "false": false, "seconds": time.process_time() - started}


def tables(results: dict[str, dict], everything: bool) -> str:
    """A row for each scenario and size, and then each miss (or each metric) on its own."""
    summary = [("Scenario", "n", "Trials", "Metrics", "Coverage", "Median width", "False")]
    details = [("Scenario", "n", "Metric", "Coverage", "Width", "False")]
    for name, result in results.items():
        for place, (n, cells) in enumerate(result["sizes"].items()):
            trials = max((cell["trials"] for cell in cells.values()), default=0)
            cells = {k: c for k, c in cells.items() if c["trials"] >= min(FEWEST_TRIALS, trials)}
            false = {} if place else result["false"]
            coverages = [cell["coverage"] for cell in cells.values()] or [np.nan]
            width = np.median([cell["width"] for cell in cells.values()] or [np.nan])
            span = f"{min(coverages):.1%} to {max(coverages):.1%}"
            most = f"{max(false.values()):.1%}" if false else ""
            summary.append((name, int(n), trials, len(cells), span, f"{width:.2f}", most))
            for key, cell in cells.items():
                wide, rate = cell["width"] > (cell["limit"] or np.inf), false.get(key, 0)
                if everything or wide or cell["coverage"] < LEAST_COVERAGE or rate > MOST_FALSE:
                    figures = f"{cell['coverage']:.1%}", f"{cell['width']:.2f}"
                    details.append((name, int(n), key, *figures, f"{rate:.1%}" if false else ""))
    title = "Every metric:" if everything else "Misses:"
    return "\n\n".join([render(summary, "markdown"), title, render(details, "markdown")])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="scenarios; all by default")
    parser.add_argument("--again", action="store_true", help="ignore the kept results")
    parser.add_argument("--trials", type=int, help="at most so many; the result is not kept")
    parser.add_argument("--all", action="store_true", help="list every metric, not only misses")
    args = parser.parse_args()
    scenarios, results = find(), {}
    if unknown := set(args.names) - set(scenarios):
        parser.error(f"no scenario {sorted(unknown)}; choose from {list(scenarios)}")
    KEPT.mkdir(parents=True, exist_ok=True)
    for name in args.names or scenarios:
        file = KEPT / (re.sub(r"\W+", "-", name) + ".json")
        if args.trials or args.again or not file.exists():
            results[name] = simulate(scenarios[name], args.trials)
            print(f"{name}: {results[name]['seconds']:.0f} s of CPU", file=sys.stderr)
            if not args.trials:
                file.write_text(json.dumps(results[name]))
        else:
            results[name] = json.loads(file.read_text())
    print(tables(results, args.all))


if __name__ == "__main__":
    main()
