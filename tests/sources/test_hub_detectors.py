"""Detectors and segmenters of transformers and torchvision, held to their own post-processing."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from detectors import (
    as_tensor,
    by_pycocotools,
    coco_results,
    collate,
    saved,
    scene,
    twelve,
    write_coco,
)
from helpers import codes
from PIL import Image

import honesteval as he

COCO = ("evaluator=detection", "data=coco", "data.path=coco.json", "data.images=pictures")
MASKS = ("evaluator=segmentation", "data=mask_folder", "data.images=pictures", "data.masks=masks")
HF = ("model=hf_image", "model.repo=repo")
NAMES = {"id2label": dict(enumerate(["blue", "cat", "red", "green"]))}
LAYERS = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8, "patch_size": 8}
SQUARE = {"height": 32, "width": 32}
NO_VISION = "the vision extra is not installed"


@pytest.fixture
def run(cli):
    """Gives the result, or the message of a refusal."""
    numbers = itertools.count()

    def run(*words):
        folder = f"run{next(numbers)}"
        quick = ("tracking=none", "snapshot=false", "evaluator.intervals=false")
        outcome = cli("run", *quick, f"hydra.run.dir={folder}", *words)
        assert outcome.status in (0, 2), outcome.err
        return outcome.err if outcome.status else he.load(folder)

    return run


@pytest.fixture
def transformers():
    torch.manual_seed(0)
    return pytest.importorskip("transformers", reason="the hf extra is not installed")


def save(net, processor, **settings):
    """Gives the network and its processor, as a user of transformers would load it."""
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    net.save_pretrained("repo")
    settings["image_processor_type"] = f"{processor}ImageProcessor"
    Path("repo/preprocessor_config.json").write_text(json.dumps(settings))
    return net.eval(), AutoImageProcessor.from_pretrained("repo")


def tiny_resnet(transformers, stages):
    sizes = {"embedding_size": 8, "hidden_sizes": [8] * 4, "depths": [1] * 4}
    return transformers.ResNetConfig(**sizes, out_indices=stages)


def detr(transformers, **settings):
    config = transformers.DetrConfig(
        backbone_config=tiny_resnet(transformers, [4]),
        use_timm_backbone=False,
        backbone=None,
        use_pretrained_backbone=False,
        **{f"{side}_layers": 1 for side in ("encoder", "decoder")},
        **{f"{side}_ffn_dim": 8 for side in ("encoder", "decoder")},
        d_model=16,
        num_queries=6,
        init_std=0.3,
        **NAMES,
    )
    size = {"shortest_edge": 64, "longest_edge": 128}
    return save(transformers.DetrForObjectDetection(config), "Detr", size=size, **settings)


def own_detections(net, processor, span=None):
    def detect(picture):
        inputs = processor(picture, return_tensors="pt")
        size = span(picture, inputs) if span else picture.size[::-1]
        return processor.post_process_object_detection(net(**inputs), 0, [size])[0]

    return detect


def same_boxes(result, results):
    expected = [own["bbox"] for own in sorted(results, key=lambda own: own["image_id"])]
    boxes = np.concatenate(result.predictions()["boxes"])
    return len(expected) > 0 and boxes == pytest.approx(np.array(expected), abs=1e-4)


def test_a_detector_equals_its_own_post_processing_in_any_batch(run, transformers):
    net, processor = detr(transformers)
    content, category_of = write_coco(n=4), {0: 9, 2: 2, 3: 5}
    results = coco_results(content, own_detections(net, processor), category_of)
    result = run(*COCO, *HF, "data.batch_size=3")
    assert same_boxes(result, results)
    assert twelve(result) == pytest.approx(by_pycocotools(results), abs=1e-9)
    assert codes(result) == ["no-better-than-baseline"] and result.metrics["cplx/flops"].value > 0
    assert "shortest_edge" in result.provenance["model"]["preprocessing"]

    with torch.no_grad():
        net.bbox_predictor.layers[-1].bias += 1
    torch.save(net.state_dict(), "tuned.pt")
    tuned = coco_results(content, own_detections(net, processor), category_of)
    assert same_boxes(run(*COCO, *HF, "model.checkpoint=tuned.pt"), tuned) and tuned != results
    assert "normalises its pictures by itself" in run(*COCO, *HF, "data.transform.mean=0.5")
    assert "Use evaluator=detection" in run(*MASKS, *HF)
    assert "Use evaluator=detection" in run(*HF)


def test_in_python_a_step_gives_the_same_and_the_raw_output_is_refused(cli, transformers):
    net, processor = detr(transformers)
    results = coco_results(
        write_coco(n=2), own_detections(net, processor), dict(enumerate(range(4)))
    )
    target = {"boxes": [[0, 0, 9, 9]], "labels": [0]}
    items = [(Image.open(f"pictures/{index}.png"), target) for index in (1, 0)]

    def step(model, batch):
        pictures, targets = batch
        outputs = model(**processor(list(pictures), return_tensors="pt").to(model.device))
        sizes = [(picture.height, picture.width) for picture in pictures]
        return processor.post_process_object_detection(outputs, 0, sizes), targets

    loader = torch.utils.data.DataLoader(items, 1, collate_fn=collate)
    result = he.Evaluator(he.Detection(), step=step, intervals=False).run(net, loader, out="run")
    assert same_boxes(result, results)
    assert set(codes(result)) <= {"no-better-than-baseline", "absent-classes"}
    inputs = processor(items[0][0], return_tensors="pt")
    with pytest.raises(he.InputError, match="post_process_object_detection"):
        he.Evaluator(he.Detection()).run(net, [{**inputs, "labels": [target]}])


def test_boxes_span_the_padding_as_the_processor_makes_them_for_training(run, transformers):
    net, processor = detr(transformers, pad_size={"height": 128, "width": 128})

    def in_training(picture, inputs):
        whole = {"bbox": [0, 0, *picture.size], "category_id": 0, "area": 1, "iscrowd": 0}
        annotations = {"image_id": 0, "annotations": [whole]}
        (target,) = processor(picture, annotations=annotations, return_tensors="pt")["labels"]
        width, height = target["boxes"][0, 2:].tolist()
        return picture.height / height, picture.width / width

    content, category_of = write_coco(n=2), {0: 9, 2: 2, 3: 5}
    padded = coco_results(content, own_detections(net, processor, in_training), category_of)
    unsaid = run(*COCO, *HF)
    assert same_boxes(unsaid, padded) and "preprocessing" in codes(unsaid)
    plain = coco_results(content, own_detections(net, processor), category_of)
    said = run(*COCO, *HF, "model.padded_boxes=false")
    assert same_boxes(said, plain) and "preprocessing" not in codes(said)


def test_a_classifier_is_no_detector_and_a_missing_timm_names_its_extra(run, transformers):
    write_coco(n=1)
    config = transformers.ViTConfig(**LAYERS, num_hidden_layers=1, image_size=32, **NAMES)
    save(transformers.ViTForImageClassification(config), "ViT")
    assert "is no trained detector" in run(*COCO, *HF)
    assert "is no trained segmenter" in run(*MASKS, *HF)
    if not transformers.utils.is_timm_available():
        config = {"model_type": "detr", "backbone": "resnet18"}
        Path("repo/config.json").write_text(json.dumps(config))
        assert 'pip install ".[vision]"' in run(*COCO, *HF)


def write_masks(segment, sizes=((40, 60), (40, 60), (50, 56))):
    """The masks are what `segment` makes of the pictures."""
    Path("pictures").mkdir()
    Path("masks").mkdir()
    counts = []
    for index, size in enumerate(sizes):
        picture = Image.fromarray(scene(index, size)[0] // 2 + 20 * index)
        picture.save(f"pictures/{index}.png")
        with torch.no_grad():
            labels = segment(picture).numpy().astype(np.uint8)
        counts.append(len(np.unique(labels)))
        Image.fromarray(labels).save(f"masks/{index}.png")
    assert max(counts) > 1


def with_varied_classes(net):
    """With the small weights that they start from, every pixel would get one class."""
    for parameter in net.parameters():
        if parameter.ndim > 1:
            torch.nn.init.kaiming_normal_(parameter)
    return net


def segformer(transformers):
    config = transformers.SegformerConfig(
        hidden_sizes=[8] * 4,
        depths=[1] * 4,
        num_attention_heads=[1] * 4,
        decoder_hidden_size=8,
        **NAMES,
    )
    return transformers.SegformerForSemanticSegmentation(config)


def upernet(transformers):
    backbone = tiny_resnet(transformers, [1, 2, 3, 4])
    config = transformers.UperNetConfig(
        backbone_config=backbone, hidden_size=8, use_auxiliary_head=False, **NAMES
    )
    return transformers.UperNetForSemanticSegmentation(config)


def beit(transformers):
    config = transformers.BeitConfig(
        **LAYERS, num_hidden_layers=4, image_size=32, out_indices=[1, 2, 3, 4], **NAMES
    )
    return transformers.BeitForSemanticSegmentation(config)


def mobilevit(transformers):
    config = transformers.MobileViTConfig(
        hidden_sizes=[8] * 3,
        neck_hidden_sizes=[8] * 7,
        aspp_out_channels=8,
        output_stride=8,
        **NAMES,
    )
    return transformers.MobileViTForSemanticSegmentation(config)


def mask2former(transformers):
    config = transformers.Mask2FormerConfig(
        backbone_config=tiny_resnet(transformers, [1, 2, 3, 4]),
        **dict.fromkeys(("feature_size", "mask_feature_size", "hidden_dim"), 32),
        **dict.fromkeys(("encoder_feedforward_dim", "dim_feedforward", "num_queries"), 8),
        encoder_layers=1,
        decoder_layers=1,
        **NAMES,
    )
    return transformers.Mask2FormerForUniversalSegmentation(config)


UNCROPPED = {"do_center_crop": False, "size": SQUARE}
CROP = {"do_center_crop": True, "crop_size": SQUARE}
SEGMENTERS = {
    segformer: ("Segformer", {"size": SQUARE}, {}),
    upernet: ("Segformer", {"size": SQUARE}, {}),
    beit: ("Beit", {"size": {"height": 48, "width": 48}, **CROP}, UNCROPPED),
    mobilevit: ("MobileViT", {"size": {"shortest_edge": 40}, **CROP}, UNCROPPED),
    mask2former: ("Mask2Former", {"size": {"height": 64, "width": 64}}, {}),
}


@pytest.mark.parametrize("build", SEGMENTERS)
def test_a_segmenter_equals_its_own_post_processing_of_the_whole_picture(run, transformers, build):
    kind, settings, whole = SEGMENTERS[build]
    net, processor = save(with_varied_classes(build(transformers)), kind, **settings)

    def segment(picture):
        outputs = net(**processor(picture, return_tensors="pt", **whole))
        return processor.post_process_semantic_segmentation(outputs, [picture.size[::-1]])[0]

    write_masks(segment)
    result = run(*MASKS, *HF, "data.batch_size=2")
    assert result.confusion.trace() == result.confusion.sum() == 2 * 40 * 60 + 50 * 56
    assert set(codes(result)) <= {"absent-classes"}
    assert result.provenance["data"]["classes"] == ["blue", "cat", "red", "green"]
    assert ("crop's size" in result.provenance["model"]["preprocessing"]) == bool(whole)


def test_the_padding_of_a_processor_is_cut_off_the_logits(run, transformers):
    settings = {"do_resize": False, "do_pad": True, "size_divisor": 32}  # on all sides
    net, processor = save(with_varied_classes(upernet(transformers)), "DPT", **settings)

    def segment(picture):
        logits = net(**processor(picture, return_tensors="pt")).logits[0]
        top, left = (64 - picture.height) // 2, (64 - picture.width) // 2
        return logits[:, top : top + picture.height, left : left + picture.width].argmax(dim=0)

    write_masks(segment)
    result = run(*MASKS, *HF)
    assert result.confusion.trace() == result.confusion.sum()


def test_a_processor_that_crops_unasked_is_refused(run, transformers):
    save(segformer(transformers), "ConvNext", size={"shortest_edge": 64})
    assert "cuts off the edges" in run(*MASKS, *HF)


@pytest.mark.parametrize("key", ["do_reduce_labels", "reduce_labels"])
def test_masks_that_the_processor_would_renumber_are_doubted(run, transformers, key):
    save(segformer(transformers), "Segformer", size=SQUARE, **{key: True})
    write_masks(lambda picture: torch.tensor(np.array(picture)).argmax(dim=2), [(40, 60)])
    assert "ambiguous-classes" in codes(run(*MASKS, *HF))
    declared = "reduce_zero" if key == "reduce_labels" else "{}"
    assert "ambiguous-classes" not in codes(run(*MASKS, *HF, f"data.label_map={declared}"))


# Rough, model-labelled boxes on photographs that scikit-image ships. The ids are not COCO's.
PHOTOGRAPHS = {
    "astronaut.png": {"person": [20, 15, 345, 497]},
    "chelsea.png": {"cat": [0, 0, 400, 300]},
    "coffee.png": {"cup": [172, 17, 238, 288], "spoon": [325, 66, 100, 262]},
    "motorcycle_left.png": {"motorcycle": [92, 76, 591, 379], "bench": [42, 108, 241, 200]},
}


def test_detr_runs_from_a_config_and_equals_its_post_processing_under_pycocotools(run, hub):
    pytest.importorskip("timm", reason=NO_VISION)
    data = pytest.importorskip("skimage.data", reason="scikit-image has the photographs")
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    repo, ids, images, annotations = hub("facebook/detr-resnet-50"), {}, [], []
    Path("pictures").mkdir()
    for number, (name, objects) in enumerate(PHOTOGRAPHS.items(), 1):
        picture = Image.open(Path(data.__file__).with_name(name))
        picture.save(Path("pictures", name))
        size = {"width": picture.width, "height": picture.height}
        images.append({"id": number, "file_name": name, **size})
        for category, box in objects.items():
            own = {"category_id": ids.setdefault(category, len(ids) + 1), "image_id": number}
            extent = {"bbox": box, "area": box[2] * box[3], "iscrowd": 0}
            annotations.append({"id": len(annotations) + 1, **own, **extent})
    categories = [{"id": own, "name": name} for name, own in ids.items()]
    content = saved({"images": images, "annotations": annotations, "categories": categories})

    result = run(*COCO, "model=hf_image", f"model.repo={repo}")
    net = AutoModelForObjectDetection.from_pretrained(repo).eval()
    detect = own_detections(net, AutoImageProcessor.from_pretrained(repo))
    category_of = {net.config.label2id[name]: own for name, own in ids.items()}
    results = coco_results(content, detect, category_of)
    assert twelve(result) == pytest.approx(by_pycocotools(results), abs=1e-9)
    assert same_boxes(result, results)
    assert result.metrics["det/AP50"].value > 0.8 and codes(result) == []


@pytest.fixture
def torchvision(monkeypatch):
    models = pytest.importorskip("torchvision.models", reason=NO_VISION)
    monkeypatch.setattr(torch.hub, "download_url_to_file", lambda *_, **__: pytest.fail("fetched"))
    torch.manual_seed(0)
    return models


def test_a_torchvision_detector_with_frozen_norms_loads_without_a_download(run, torchvision):
    from torchvision.ops import FrozenBatchNorm2d

    name = "fasterrcnn_mobilenet_v3_large_320_fpn"
    net = torchvision.get_model(name, weights_backbone=None, num_classes=4).eval()
    # As it is built around pretrained weights.
    body = torchvision.mobilenet_v3_large(norm_layer=FrozenBatchNorm2d).features
    net.backbone.body = type(net.backbone.body)(body, net.backbone.body.return_layers)
    torch.save(net.state_dict(), "w.pt")
    results = coco_results(write_coco(n=2), lambda p: net([as_tensor(p)])[0], {1: 2, 2: 5, 3: 9})
    model = ("model=torchvision", f"model.repo={name}", "model.checkpoint=w.pt")
    names = ("model.num_classes=4", "data.class_names=[background,red,green,blue]")
    result = run(*COCO, *model, *names, "data.batch_size=2")
    assert twelve(result) == pytest.approx(by_pycocotools(results), abs=1e-9)
    assert len(np.concatenate(result.predictions()["scores"])) == len(results)
    assert set(codes(result)) <= {"no-better-than-baseline"}
    assert "unknown torchvision detector" in run(*COCO, model[0], "model.repo=resnet18")
    assert "Use evaluator=detection" in run(*model, names[0])


def test_a_torchvision_segmenter_with_its_auxiliary_head(run, torchvision):
    name, options = "deeplabv3_mobilenet_v3_large", {"num_classes": 3, "aux_loss": True}
    net = torchvision.get_model(name, weights_backbone=None, **options).eval()
    torch.save(with_varied_classes(net).state_dict(), "w.pt")
    transform = torchvision.get_model_weights(name).DEFAULT.transforms()

    def segment(picture):
        logits = net(transform(picture)[None])["out"]
        return torch.nn.functional.interpolate(logits, (40, 60), mode="bilinear")[0].argmax(dim=0)

    write_masks(segment, [(40, 60)])
    model = ("model=torchvision", f"model.repo={name}", "model.checkpoint=w.pt")
    result = run(*MASKS, *model, "model.num_classes=3", "model.aux_logits=true")
    assert result.confusion.trace() == result.confusion.sum()
    assert set(codes(result)) <= {"absent-classes"}
