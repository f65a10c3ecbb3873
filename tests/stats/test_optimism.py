"""AP lies too high on a small set, and its interval allows for that."""

import numpy as np
import pytest

import honesteval as he
from honesteval.runs.run import Run

OBJECT, ELSEWHERE = [0, 0, 10, 10], [50, 50, 60, 60]


def ranking(hits, scores=None, labels=None):
    """An image for each detection, from the best down. Those that hit have an object."""
    scores = -np.arange(len(hits)) if scores is None else scores
    labels = np.zeros(len(hits), int) if labels is None else labels
    return {
        "targets": [
            {"boxes": [OBJECT] * int(hit), "labels": [label] * int(hit)}
            for hit, label in zip(hits, labels, strict=True)
        ],
        "predictions": [
            {"boxes": [OBJECT if hit else ELSEWHERE], "labels": [label], "scores": [score]}
            for hit, score, label in zip(hits, scores, labels, strict=True)
        ],
    }


def without_optimism(**arguments):
    result = he.score(he.Detection(), **arguments, intervals=False)
    panel = Run.of(result).analysis.panels[0]
    return result.metrics["det/AP"].value - np.array(panel.metrics[0].form.optimism(panel.rows))


def test_a_hit_gets_the_precision_of_the_detections_above_it():
    # Three hits reach 34, 33 and 34 of the recall points. Nothing is above the first.
    rest = 33 * 1 / 2 + 34 * 2 / 3
    found = without_optimism(**ranking([1, 0, 1, 1]))
    assert found == pytest.approx([(34 + rest) / 101, (17 + rest) / 101])


def test_its_own_group_does_not_vouch_for_a_hit():
    found = without_optimism(**ranking([1, 0, 1, 1]), groups=["a", "b", "c", "c"])
    assert found[0] == pytest.approx((34 + 33 / 2 + 34 / 2) / 101)


def test_a_heavy_image_counts_as_often_above_a_hit():
    found = without_optimism(**ranking([1, 0, 1, 1]), sample_weight=[1, 3, 1, 1])
    assert found[0] == pytest.approx((34 + 33 / 4 + 34 * 2 / 5) / 101)


def random_scores(seed):
    """Half of all detections hit, whatever their score: the population's AP is a half."""
    hits = np.random.default_rng(0).random(600) < 0.5
    return ranking(hits, np.random.default_rng(seed).random(600), np.arange(600) % 30)


def test_the_interval_reaches_the_population_though_the_value_is_far_above_it():
    score = he.score(he.Detection(), **random_scores(1)).metrics["det/AP"]
    assert score.value > 0.55 and score.caution is None
    assert 0.35 < score.ci[0] < 0.5 and score.ci[1] == score.value
    assert "leave-one-out" in score.ci_method


def test_so_does_that_of_a_method():
    runs = [he.score(he.Detection(), **random_scores(seed), intervals=False) for seed in range(4)]
    study = he.compare_methods({"a": runs[:2], "b": runs[2:]}, metrics="det/AP")
    assert study.methods["a"]["det/AP"].ci[0] < 0.5
    assert study.pairs[0].metrics["det/AP"].verdict == "cannot tell"


def test_recall_over_rare_classes_carries_a_caution():
    hits = np.ones(90, bool)
    hits[::4] = False
    arguments = ranking(np.ones(90, bool), labels=np.arange(90) % 30)
    arguments["predictions"] = ranking(hits, labels=np.arange(90) % 30)["predictions"]
    score = he.score(he.Detection(), **arguments).metrics["det/AR100"]
    assert score.caution == "30 of the 30 classes are in under 10 images"


def test_a_difference_allows_for_the_spread_that_rare_classes_hide(monkeypatch):
    def width():
        runs = [
            he.score(he.Detection(), **ranking(hits, rng.random(240), labels), intervals=False)
            for rng in map(np.random.default_rng, (1, 2))
        ]
        low, high = he.compare(*runs, metrics="det/AP").metrics["det/AP"].ci
        return high - low

    hits, labels = np.arange(240) < 120, np.arange(240) % 40  # each class is in three images
    widened = width()
    monkeypatch.setattr("honesteval.tasks.detection.metrics._LEAST_SHOWN", 1 - 1e-9)
    assert 1.1 < widened / width() <= np.sqrt(3 / 2)


@pytest.mark.parametrize(
    "columns",
    [{"groups": np.arange(300) // 10}, {"sample_weight": np.arange(300) >= 27}],
    ids=["three groups", "three with a weight"],
)
def test_a_class_rests_on_its_groups_and_on_the_images_that_weigh(columns):
    rng, labels = np.random.default_rng(0), (np.arange(300) < 30).astype(int)
    arguments = ranking(np.ones(300, bool), labels=labels)
    arguments["predictions"] = ranking(np.arange(300) % 2, rng.random(300), labels)["predictions"]
    result = he.score(he.Detection(), **arguments, **columns, metrics="det/AP/1")
    assert "rests on only 3 of" in result.metrics["det/AP/1"].caution


def test_one_detector_twice_is_one_run_of_a_method():
    runs = [he.score(he.Detection(), **random_scores(s), intervals=False) for s in (0, 0, 1, 2)]
    study = he.compare_methods({"a": runs[:2], "b": runs[2:]}, metrics="det/AP")
    assert [study.methods[name]["det/AP"].n_runs for name in "ab"] == [1, 2]
