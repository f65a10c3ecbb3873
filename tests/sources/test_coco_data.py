"""`data=coco` with a live detector: its numbers, its categories and its pictures."""

import itertools
from pathlib import Path

import detectors
import numpy as np
import pytest
from detectors import Detector, as_tensor, by_pycocotools, coco_results, saved, twelve, write_coco
from helpers import codes
from PIL import Image, ImageOps

import honesteval as he

DATA = "evaluator=detection data=coco data.path=coco.json data.images=pictures"
MODEL = "model=custom model.net._target_=detectors.Detector model.pretrained=true"
QUICK = "tracking=none snapshot=false evaluator.intervals=false"
AS_IDS = "model.net.labels=[2,5,9]"
NAMED = "data.class_names=[background,red,green,blue]"


@pytest.fixture
def run(cli):
    """Gives the result, or the message of a refusal."""
    numbers = itertools.count()

    def run(*words):
        folder = f"run{next(numbers)}"
        outcome = cli("run", *f"{DATA} {MODEL} {QUICK} hydra.run.dir={folder}".split(), *words)
        assert outcome.status in (0, 2), outcome.err
        return outcome.err if outcome.status else he.load(folder)

    return run


def results_of(content, masks=False):
    net = Detector([2, 5, 9]).eval()
    own = {label: label for label in net.labels}
    return coco_results(content, lambda picture: net([as_tensor(picture)])[0], own, masks)


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_the_numbers_are_those_of_pycocotools(run, iou_type):
    expected = by_pycocotools(results_of(write_coco(), iou_type == "segm"), iou_type)
    result = run(AS_IDS, f"evaluator.iou_type={iou_type}", "data.metadata=camera")
    assert twelve(result) == pytest.approx(expected, abs=1e-9) and 0.3 < expected[0] < 0.9
    assert codes(result) == [] and set(result.slices["camera"]) == {"a", "b"}
    samples = result.samples()
    assert samples["id"].tolist() == list(range(865, 901, 7))
    assert [Path(file).name for file in samples["file"]] == [f"{5 - i}.png" for i in range(6)]


def test_models_that_number_their_classes_otherwise_pair_with_each_other_and_with_files(run, cli):
    saved(results_of(write_coco()), "results.json")
    score = "score results.json --labels coco.json --task detection --out file --tracking none"
    assert cli(*score.split()).status == 0
    from_file = he.load("file")
    gaps = run("model.net.labels=[4,1,2]", "data.class_names=[N/A,Green,blue,N/A,red,cat]")
    in_batches = run(NAMED, "data.batch_size=4", "data.num_workers=1")
    for result in (gaps, in_batches):
        assert twelve(result) == twelve(from_file) and codes(result) == []
        assert result.provenance["data"]["classes"] == ["red", "green", "blue"]
        assert he.compare(from_file, result).metrics["det/AP"].difference == 0
    recorded = gaps.provenance["data"]["categories"][1]
    assert recorded == {"id": 5, "name": "green", "label": 1, "class": "Green"}
    assert gaps.provenance["data"]["classes_not_scored"] == ["N/A", "N/A", "cat"]


def test_classes_that_the_file_lacks_count_nowhere_and_voc_spellings_match(run):
    # Roboflow's first category has no objects.
    content = write_coco(categories={4: "motorcycle", 72: "tv"})
    content["categories"].insert(0, {"id": 0, "name": "tv"})
    saved(content)
    net = Detector([0, 1, 2]).eval()
    results = coco_results(content, lambda p: net([as_tensor(p)])[0], {0: 4, 1: 72}, masks=True)
    names = "data.class_names=[motorbike,tvmonitor,aeroplane]"
    result = run("model.net.labels=[0,1,2]", names, "evaluator.iou_type=segm")
    assert twelve(result) == pytest.approx(by_pycocotools(results, "segm")) and codes(result) == []


def test_what_cannot_be_matched_is_refused_or_declared(run):
    expected = by_pycocotools(results_of(write_coco(categories={2: "red", 5: "green", 9: "sky x"})))
    assert "'data.category_map={sky x:NAME}'" in run(NAMED)
    assert twelve(run(NAMED, "data.category_map={sky x:blue}")) == pytest.approx(expected)
    assert twelve(run(NAMED, AS_IDS, "data.category_map=ids")) == pytest.approx(expected)
    without = run(NAMED, "data.category_map={sky x:null}", "evaluator.iou_type=segm")
    assert without.provenance["data"]["classes"] == ["red", "green"]
    assert without.provenance["data"]["categories_left_out"] == ["sky x"]
    assert "Did you mean 'sky x'" in run(NAMED, "data.category_map={sky:blue}")
    assert "are both the model's class 'red'" in run(NAMED, "data.category_map={sky x:1}")
    assert "which has no names" in run("data.category_map={sky x:blue}")
    assert "fits the model's classes 1, 4" in run("data.class_names=[a,red,green,sky x,red]")
    assert "begin with 'background'" in run("data.class_names=[red,green,sky x]")
    assert "ambiguous-classes" in codes(run(AS_IDS, "evaluator.class_names=[a,red,green,blue]"))


def without_targets(model, batch):
    pictures, targets = batch
    return {"found": model(pictures)}, targets


def test_a_step_and_an_output_key_keep_the_matching(run):
    expected = by_pycocotools(results_of(write_coco()))
    step = f"evaluator.step={__name__}.without_targets"
    result = run(NAMED, step, "evaluator.output_key=found")
    assert twelve(result) == pytest.approx(expected)
    assert result.provenance["model"]["step"] == {"user_code": f"{__name__}.without_targets"}
    assert result.provenance["reading"]["declared"] == {"output_key": "found"}


@pytest.mark.parametrize("model", [NAMED, AS_IDS])
def test_a_shifted_file_may_number_its_categories_otherwise(run, model):
    write_coco()
    write_coco("other.json", categories={9: "red", 2: "green", 1: "blue"})
    result = run(model, "data.shift.path=other.json")
    assert result.metrics["shift/det/AP"].value == result.metrics["det/AP"].value > 0.3
    write_coco("other.json", categories={9: "red", 2: "background"})
    assert "'background'" in run(model, "data.shift.path=other.json")


def test_a_limit_corruptions_and_a_shifted_set_in_the_models_numbering(run):
    write_coco()
    corruptions = ("data.corruptions=[blur]", "data.severities=[5]")
    result = run(NAMED, "data.limit=4", "data.groups=camera", *corruptions)
    assert set(result.predictions()["ids"]) < set(range(865, 901, 7))
    assert result.metrics["shift/blur5/det/AP"].value != result.metrics["det/AP"].value
    own = ("data.shift.source=custom", "data.shift.dataset._target_=detectors.samples")
    assert "Give both as COCO files" in run(NAMED, *own)


def mirrored(picture):
    return as_tensor(ImageOps.mirror(picture))


def at_most_44_high(picture):
    return as_tensor(picture.resize((picture.width, min(picture.height, 44))))


@pytest.mark.parametrize(
    "transform", ["size=40", "crop=30", "_target_=HERE.mirrored", "_target_=HERE.at_most_44_high"]
)
def test_a_transform_that_moves_pixels_is_refused(run, transform):
    write_coco(n=4)
    message = run(AS_IDS, f"data.transform.{transform.replace('HERE', __name__)}")
    assert "would not lie on the annotated picture" in message


def test_a_picture_that_is_missing_or_of_another_size_is_named(run):
    write_coco()
    assert codes(run(AS_IDS, "data.transform.std=0.9")) == []
    assert "evaluator=detection" in run("evaluator.task=classification")
    Image.open("pictures/4.png").reduce(2).save("pictures/4.png")
    assert "4.png is 30 wide and 22 high" in run(AS_IDS)
    Path("pictures/3.png").unlink()
    assert "1 of the 6 pictures of coco.json are not in pictures: 3.png" in run(AS_IDS)


@pytest.mark.parametrize("turn", range(2, 9))
def test_objects_lie_on_a_picture_that_exif_turns(cli, turn):
    from honesteval.core.doubts import collecting_doubts, take_doubts
    from honesteval.sources.data.coco import coco
    from honesteval.sources.parts import ForTask, ModelParts

    content, stored = write_coco(n=1), detectors.scene(0)[0]
    exif = Image.Exif()
    exif[0x0112] = turn
    Image.fromarray(stored).save("pictures/0.png", exif=exif)
    upright = np.array(ImageOps.exif_transpose(Image.open("pictures/0.png")))

    def read(like, **options):
        content["images"][0] |= {"height": like.shape[0], "width": like.shape[1]}
        saved(content)
        with collecting_doubts():
            task = ForTask("detection", "objects")
            parts = coco("coco.json", "pictures", ModelParts(None), task, **options)
            return np.array(parts.dataset[0][0]).tolist(), [own.code for own in take_doubts()]

    assert read(stored, orientation="stored") == (stored.tolist(), [])
    assert read(upright, orientation="upright") == (upright.tolist(), [])
    if stored.shape == upright.shape:
        assert read(stored) == (upright.tolist(), ["preprocessing"])
    else:
        assert (read(stored), read(upright)) == ((stored.tolist(), []), (upright.tolist(), []))
        with pytest.raises(he.InputError, match=r"correct data\.orientation"):
            read(stored, orientation="upright")
