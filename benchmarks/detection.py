"""A COCO-sized job from its files, beside hotcoco: the twelve figures, the report, a comparison.

    python benchmarks/detection.py [FOLDER]

FOLDER holds annotations as gt.json, and two detectors' results as dt.json and dt_b.json. Without
it, 5,000 images of 80 classes are simulated, with about 100 detections each. It needs hotcoco.
"""

import contextlib
import io
import json
import os
import sys
import tempfile
import warnings
from pathlib import Path

os.environ["RAYON_NUM_THREADS"] = "1"  # hotcoco's, before it starts them

import hotcoco
import numpy as np
from scenarios.detection import images
from threadpoolctl import threadpool_limits
from timing import in_turns

import honesteval as he
from honesteval.app.cli import main as command
from honesteval.app.prediction_files import read_predictions
from honesteval.sources.files.prediction_file import FileFlags

MOST_FOR_FIGURES, MOST_WITH_REPORT, TIMES_AS_FAST = 2.5, 4, 10
PEER_RESAMPLES = 20  # its time for 1,000 is worked out from these


def simulate(folder):
    for name, seed in (("dt", 1), ("dt_b", 2)):
        generators = np.random.default_rng(0), np.random.default_rng(seed)
        drawn = images(*generators, 5000, classes=80, objects=7, clutter=86)
        results = entries(drawn["predictions"], "scores", "score")
        (folder / f"{name}.json").write_text(json.dumps(results))
    objects = entries(drawn["targets"], "iscrowd", "iscrowd")
    for number, own in enumerate(objects, 1):
        own.update(id=number, area=own["bbox"][2] * own["bbox"][3], iscrowd=int(own["iscrowd"]))
    annotations = {
        "images": [{"id": image, "width": 600, "height": 600} for image in range(5000)],
        "categories": [{"id": label, "name": f"class {label}"} for label in range(80)],
        "annotations": objects,
    }
    (folder / "gt.json").write_text(json.dumps(annotations))


def entries(by_image, column, field):
    return [
        {"image_id": image, "category_id": label, "bbox": box, field: round(value, 3)}
        for image, own in enumerate(by_image)
        for label, box, value in zip(
            own["labels"].tolist(),
            own["boxes"].round(2).tolist(),
            own[column].tolist(),
            strict=True,
        )
    ]


def ours(folder, name="dt", intervals=False):
    flags = FileFlags(task="detection", labels=str(folder / "gt.json"))
    file = read_predictions(str(folder / f"{name}.json"), flags, {})
    return he.score(he.Detection(**file.options), **file.arguments, intervals=intervals)


def with_report(folder, *flags):
    with tempfile.TemporaryDirectory() as scratch:
        files = [str(folder / "dt.json"), "--labels", str(folder / "gt.json")]
        where = ["--out", f"{scratch}/run", "--tracking", "none"]
        assert command(["score", *files, "--task", "detection", *where, *flags]) == 0
        return he.load(f"{scratch}/run")


def peer(folder, name="dt"):
    annotations = hotcoco.COCO(str(folder / "gt.json"))
    results = annotations.load_res(str(folder / f"{name}.json"))
    evaluation = hotcoco.COCOeval(annotations, results, "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation


def timed(work, rounds):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return in_turns(work, rounds)


def main(folder):
    work = {
        "hotcoco": lambda: peer(folder),
        "figures": lambda: ours(folder),
        "report": lambda: with_report(folder, "--no-intervals"),
    }
    timed(work, 1)  # imports, and matplotlib's fonts
    seconds, outcomes = timed(work, 5)
    for name in ("figures", "report"):
        values = [score.value for score in outcomes[name].metrics.values()]
        np.testing.assert_allclose(values, outcomes["hotcoco"].stats, rtol=0, atol=1e-9)

    pair = outcomes["hotcoco"], timed({"b": lambda: peer(folder, "dt_b")}, 1)[1]["b"]
    work = {
        "default": lambda: with_report(folder),
        "compare": lambda: he.compare(ours(folder), ours(folder, "dt_b")),
        "no resamples": lambda: hotcoco.compare(*pair, n_bootstrap=0),
        "resamples": lambda: hotcoco.compare(*pair, n_bootstrap=PEER_RESAMPLES),
    }
    more, outcomes = timed(work, 3)
    differences = [own.difference for own in outcomes["compare"].metrics.values()]
    np.testing.assert_allclose(differences, np.subtract(pair[1].stats, pair[0].stats), atol=1e-9)
    assert all(own.ci for own in outcomes["compare"].metrics.values())
    of_peer = (more["resamples"] - more["no resamples"]) * 1000 / PEER_RESAMPLES

    figures, report = (seconds[name] / seconds["hotcoco"] for name in ("figures", "report"))
    print(f"hotcoco: {seconds['hotcoco']:.2f} s; 1,000 paired resamples {of_peer:.0f} s")
    print(f"twelve figures: {seconds['figures']:.2f} s, {figures:.2f} times (limit 2.5)")
    print(f"with the folder and report: {seconds['report']:.2f} s, {report:.2f} times (limit 4)")
    default = more["default"] / seconds["hotcoco"]
    print(f"and with intervals, the default: {more['default']:.2f} s, {default:.2f} times")
    faster = of_peer / more["compare"]
    print(
        f"compared, from the files: {more['compare']:.1f} s, {faster:.1f} times as fast (target 10)"
    )
    return int(figures > MOST_FOR_FIGURES or report > MOST_WITH_REPORT or faster < TIMES_AS_FAST)


if __name__ == "__main__":
    warnings.simplefilter("ignore", he.EvaluationWarning)
    with threadpool_limits(1), tempfile.TemporaryDirectory() as made:
        if len(sys.argv) < 2:
            simulate(Path(made))
        raise SystemExit(main(Path(sys.argv[1] if len(sys.argv) > 1 else made)))
