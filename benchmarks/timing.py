"""Timing several pieces of work beside each other."""

import statistics
import time


def in_turns(work, rounds):
    """The median seconds and the last outcome of each, by name.

    They take turns, so that a slow spell of the machine falls on all alike.
    """
    times, outcomes = {name: [] for name in work}, {}
    for _ in range(rounds):
        for name, run in work.items():
            outcomes.pop(name, None)  # so that it is not freed while the clock runs
            started = time.perf_counter()
            outcomes[name] = run()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(own) for name, own in times.items()}, outcomes
