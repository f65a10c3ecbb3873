"""`model=torchvision`: its classifiers, detectors and segmenters, by name."""

from typing import Annotated, Any

import torch
from annotated_types import Ge

from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, import_extra, unknown
from honesteval.sources.models.heads import DETECTION, SEGMENTATION, refuse_random_head
from honesteval.sources.models.hub import loading
from honesteval.sources.models.single_pictures import single_pictures
from honesteval.sources.parts import ANY_TASK, ForTask, ModelParts

# torchvision builds these otherwise when it loads its own weights into them.
_INCEPTIONS = ("inception_v3", "googlenet")
_WITHOUT_EPS = tuple(
    f"{name}_resnet50_fpn" for name in ("fasterrcnn", "maskrcnn", "keypointrcnn", "retinanet")
)


def torchvision(
    repo: str,
    has_checkpoint: bool,
    weights: str = "DEFAULT",
    num_classes: int | None = None,
    transform_input: bool | None = None,
    aux_logits: bool | None = None,
    norm_eps: Annotated[float, Ge(0)] | None = None,
    task: ForTask = ANY_TASK,
) -> ModelParts:
    models = import_extra("torchvision.models", "vision")
    refuse_random_head(num_classes, has_checkpoint)
    detectors, segmenters = map(models.list_models, (models.detection, models.segmentation))
    if task.target_kind == "objects" and repo not in detectors:
        raise unknown("torchvision detector", repo, detectors)
    if repo not in (*models.list_models(models), *detectors, *segmenters):
        if task.name in SEGMENTATION.evaluators:
            raise unknown("torchvision segmenter", repo, segmenters)
        raise unknown("torchvision classifier", repo, models.list_models(models))
    versions = models.get_model_weights(repo).__members__
    if weights not in versions:
        raise unknown(f"weights of {repo}", weights, versions)
    chosen = versions[weights]
    _refuse_key(repo, "transform_input", transform_input, repo in _INCEPTIONS)
    _refuse_key(repo, "aux_logits", aux_logits, repo in (*_INCEPTIONS, *segmenters))
    _refuse_key(repo, "norm_eps", norm_eps, repo in _WITHOUT_EPS)
    if has_checkpoint:
        _doubt_build(repo, transform_input, norm_eps)
    keys = {
        "num_classes": num_classes,
        "transform_input": transform_input,
        "aux_loss" if repo in segmenters else "aux_logits": aux_logits,
    }
    options: dict[str, Any] = {key: value for key, value in keys.items() if value is not None}
    if repo in (*detectors, *segmenters):
        options["weights_backbone"] = None  # else downloaded, only to be overwritten
    with loading(repo):
        net = models.get_model(repo, weights=None if has_checkpoint else chosen, **options)
    if norm_eps is not None:
        for layer in net.modules():
            if "BatchNorm" in type(layer).__name__:
                layer.eps = norm_eps
    parts = ModelParts(
        net,
        pretrained=True,
        labels=None if num_classes is not None else chosen.meta["categories"],
        transform=chosen.transforms(),
        record={"model": {"name": repo, "revision": None if has_checkpoint else str(chosen)}},
    )
    if repo in detectors:
        parts.head, parts.transform, parts.wrap = DETECTION, None, SinglePictures
    elif repo in segmenters:
        parts.head = SEGMENTATION
    return parts


class SinglePictures(torch.nn.Module):
    """A detector pads a batch's pictures to one size, which moves its answers. Here none is."""

    def __init__(self, net: torch.nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, pictures: Any) -> list[dict[str, torch.Tensor]]:
        return [self.net([picture])[0] for picture in single_pictures(pictures)]


def _refuse_key(repo: str, key: str, value: Any, applies: bool) -> None:
    if value is not None and not applies:
        raise InputError(f"{repo} has no {key}.\nLeave model.{key} out.")


def _doubt_build(repo: str, transform_input: bool | None, norm_eps: float | None) -> None:
    if repo in _INCEPTIONS and transform_input is None:
        doubt(
            "preprocessing",
            f"{repo} was built without transform_input, which rescales its input, and a checkpoint "
            "does not say whether it was trained so. Set model.transform_input=true if it was "
            "fine-tuned from torchvision's weights, and false if it was trained from scratch.",
        )
    if repo in _WITHOUT_EPS and norm_eps is None:
        doubt(
            "other-network",
            f"{repo} was built with an eps of 1e-5 in its batch norms. With its COCO_V1 weights "
            "torchvision sets that to 0, and a checkpoint does not show it. Set model.norm_eps=0 "
            "if it is those weights or was fine-tuned from them, and else model.norm_eps=1e-5.",
        )
