"""How often the 95% intervals hold the truth, and how often `compare` finds a false difference.

    python benchmarks/coverage.py [NAME ...] [--again] [--trials N]

Results are kept by scenario in outputs/coverage, so a part can be run again on its own.
"""

import argparse
import json
import re
import time
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
from scenarios import Scenario, find

from honesteval.core.metric import Panel
from honesteval.core.store import TEST
from honesteval.engine.columns import sample_columns
from honesteval.engine.score import _adopt
from honesteval.stats.intervals import intervals
from honesteval.stats.resampling import resample

KEPT = Path(__file__).parent.parent / "outputs" / "coverage"
WIDTH_EVERY = 5  # trials; the percentile bootstrap is only a yardstick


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
    return _adopt(scenario.task, kind, given, arrays.get("ids"), columns)


def values_of(panels: list[Panel]) -> dict[str, float]:
    return {m.key: float(m.reduce(p.rows.whole)[0]) for p in panels for m in p.metrics}


def true_values(scenario: Scenario) -> dict[str, float]:
    return values_of(panels_of(scenario, scenario.population, 0)) | dict(scenario.truth)


def measure(scenario: Scenario, n: int, trials: int, truth: dict[str, float]) -> dict[str, dict]:
    """For each metric: in how many trials it had an interval, their coverage, and their width."""
    held, widths, calibration = defaultdict(list), defaultdict(list), set()
    for trial in range(trials):
        for panel in panels_of(scenario, n, trial):
            values = values_of([panel])
            finite = [metric for metric in panel.metrics if np.isfinite(values[metric.key])]
            found = intervals(panel.rows, finite, values, trial)
            given = [metric for metric in finite if found[metric.key].ci]
            for metric in given:
                low, high = found[metric.key].ci
                held[metric.key].append(low <= truth[metric.key] <= high)
            if trial % WIDTH_EVERY == 0:
                draws = resample(panel.rows, [metric.reduce for metric in given], trial)
                for metric, drawn in zip(given, draws, strict=True):
                    ends = found[metric.key].ci, np.nanquantile(drawn, [0.025, 0.975])
                    widths[metric.key].append(np.diff(ends)[:, 0])
                    calibration |= {metric.key} if metric.residuals else set()
    cells = {}
    for key, hits in held.items():
        ours, percentile = np.sum(widths[key] or [[0, 0]], axis=0)
        cells[key] = {
            "trials": len(hits),
            "coverage": float(np.mean(hits)),
            "width": float(ours / percentile) if percentile else None,
            "limit": None if scenario.rare else 1.7 if key in calibration else 1.4,
        }
    return cells


def simulate(scenario: Scenario, most_trials: int | None = None) -> dict:
    started = time.process_time()
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        truth = true_values(scenario)
        sizes = {n: min(trials, most_trials or trials) for n, trials in scenario.sizes.items()}
        cells = {n: measure(scenario, n, trials, truth) for n, trials in sizes.items()}
    return {"truth": truth, "sizes": cells, "seconds": time.process_time() - started}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="scenarios; all by default")
    parser.add_argument("--again", action="store_true", help="ignore the kept results")
    parser.add_argument("--trials", type=int, help="at most so many; the result is not kept")
    args = parser.parse_args()
    scenarios = find()
    KEPT.mkdir(parents=True, exist_ok=True)
    for name in args.names or scenarios:
        file = KEPT / (re.sub(r"\W+", "-", name) + ".json")
        if args.trials or args.again or not file.exists():
            result = simulate(scenarios[name], args.trials)
            if not args.trials:
                file.write_text(json.dumps(result))
        else:
            result = json.loads(file.read_text())
        print(f"{name} ({result['seconds']:.0f} s)")
        for n, cells in result["sizes"].items():
            for key, cell in cells.items():
                print(f"  n={n} {key}: {cell['coverage']:.1%}, width {cell['width'] or 0:.2f}")


if __name__ == "__main__":
    main()
