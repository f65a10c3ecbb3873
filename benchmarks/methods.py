"""How often `compare_methods` and a table's bold tell equal methods apart, and their power.

    python benchmarks/methods.py [TRIALS]

Each trial draws a new test set of 500 samples and trains anew. A sample's difficulty has a part
that all methods share, a part for each method and a part for each run.
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

import honesteval as he
from honesteval._utils.tables import render
from honesteval.comparison.table.build import build_table

N, ACCURACY = 500, 0.8
BARE = {"intervals": False, "checks": False}
OTHER_METRICS = ["cls/NLL", "cls/MacroF1", "cal/ECE"]


def noise(rng, shared, runs):
    """Standard normal, for each run of one method."""
    own = rng.standard_normal(shared.shape)
    return [
        0.8 * shared + 0.36 * own + 0.48 * rng.standard_normal(shared.shape) for _ in range(runs)
    ]


def trained(rng, runs, spreads, gain=0.0):
    """A method for each spread of the true accuracy between seeds. The last is `gain` better."""
    labels, shared, methods = np.arange(N) % 2, rng.standard_normal(N), {}
    for number, spread in enumerate(spreads):
        name, mean = f"m{number}", ACCURACY + gain * (number == len(spreads) - 1)
        rights = [
            stats.norm.cdf(own) < rng.normal(mean, spread) for own in noise(rng, shared, runs)
        ]
        methods[name] = [
            he.score(
                he.Classification(2),
                targets=labels,
                predictions=np.where(right, labels, 1 - labels),
                provenance={"model": {"name": name}},
                **BARE,
            )
            for right in rights
        ]
    return methods


def accuracy(rng, runs, spreads, gain=0.0):
    methods = trained(rng, runs, spreads, gain)
    study = he.compare_methods(methods, metrics="cls/Acc")
    verdict = study.pairs[0].metrics["cls/Acc"].verdict
    values = [study.methods[name]["cls/Acc"].values for name in methods]
    welch = stats.ttest_ind(*values, equal_var=False).pvalue < 0.05
    if gain:
        return {"found better": verdict == "better", "by Welch's test of the runs alone": welch}
    low, high = study.methods["m1"]["cls/Acc"].ci
    return {
        "called different": verdict != "cannot tell",
        "by Welch's test of the runs alone": welch,
        "a mean's interval misses": not low <= ACCURACY <= high,
    }


def other_metrics(rng, runs, spread):
    labels, shared = rng.integers(3, size=N), rng.standard_normal((N, 3))
    methods = {
        name: [
            he.score(
                he.Classification(3),
                targets=labels,
                logits=2 * (own + rng.normal(1.6, spread) * np.eye(3)[labels]),
                **BARE,
            )
            for own in noise(rng, shared, runs)
        ]
        for name in "ab"
    }
    found = he.compare_methods(methods, metrics=OTHER_METRICS).pairs[0].metrics
    return {f"called different in {key}": found[key].verdict != "cannot tell" for key in found}


def bold(rng, runs, spreads):
    results = [run for own in trained(rng, runs, spreads).values() for run in own]
    (column,) = build_table(results, metrics=["cls/Acc"]).columns
    return {"some row is not bold": not all(cell.bold for cell in column.cells.values())}


SPREADS = [(0.0, 0.0), (0.01, 0.01), (0.04, 0.04), (0.01, 0.04)]
STUDIES = [
    *((accuracy, runs, spreads) for runs in (3, 5, 2) for spreads in SPREADS),
    *((accuracy, runs, (0.01, 0.01), 0.04) for runs in (3, 5)),
    *((other_metrics, runs, 0.1) for runs in (3, 5)),
    (bold, 3, (0.02,) * 5),
]


def trial(number, seed):
    study, *arguments = STUDIES[number]
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        return study(np.random.default_rng([number, seed]), *arguments)


def main(trials=1000):
    rows = [["runs", "spread between seeds, and gain", "measure", "share"]]
    with ProcessPoolExecutor() as pool:
        for number, (_, runs, *setting) in enumerate(STUDIES):
            found = list(pool.map(trial, [number] * trials, range(trials), chunksize=20))
            for measure in found[0]:
                share = np.mean([own[measure] for own in found])
                rows.append([runs, ", ".join(map(str, setting)), measure, f"{share:.1%}"])
                print(*rows[-1], file=sys.stderr)
    print(render(rows, "markdown"))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
