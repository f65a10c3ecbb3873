"""Models from users' own code and from model hubs, each with its own preprocessing and labels."""

from dataclasses import dataclass
from typing import Annotated, Any

import torch
from annotated_types import Ge

from honesteval.core.errors import InputError, import_extra
from honesteval.sources.models.causal import language_model
from honesteval.sources.models.heads import FEATURES, SEGMENTATION, refuse_random_head
from honesteval.sources.models.hf_networks import from_hub, image_processor, trained_network
from honesteval.sources.models.hf_pixels import detector, segmenter
from honesteval.sources.models.hub import hub_record, loading
from honesteval.sources.models.tagger import tagger
from honesteval.sources.models.tokenising import tokenise_for
from honesteval.sources.parts import ANY_TASK, ForTask, ModelParts


def custom(net: Any) -> ModelParts:
    if not callable(net):
        raise InputError(f"model.net gave a {type(net).__name__}.\nHave it return an nn.Module.")
    return ModelParts(net)


def hf_text(
    repo: str,
    has_checkpoint: bool,
    revision: str | None = None,
    max_length: Annotated[int, Ge(1)] | None = None,
    tokenizer: str | None = None,
    task: ForTask = ANY_TASK,
) -> ModelParts:
    with from_hub(repo) as transformers:
        if task.target_kind in ("tokens", "choices"):
            return language_model(
                transformers, repo, revision, has_checkpoint, tokenizer, max_length, task
            )
        if task.target_kind == "tags":
            return tagger(transformers, repo, revision, has_checkpoint, tokenizer, max_length, task)
        parts = trained_network(
            transformers.AutoModelForSequenceClassification, repo, revision, has_checkpoint
        )
        tokenise = tokenise_for(
            parts.net, tokenizer or repo, None if tokenizer else revision, max_length
        )
    parts.collate = tokenise
    parts.record["data"] = {"transform": tokenise.describe()}
    return parts


def hf_image(
    repo: str,
    has_checkpoint: bool,
    revision: str | None = None,
    padded_boxes: bool | None = None,
    task: ForTask = ANY_TASK,
) -> ModelParts:
    with from_hub(repo) as transformers:
        if task.target_kind == "objects":
            return detector(transformers, repo, revision, has_checkpoint, padded_boxes)
        if padded_boxes is not None:
            raise InputError("model.padded_boxes is for detectors.\nLeave it out.")
        if task.name in SEGMENTATION.evaluators:
            return segmenter(transformers, repo, revision, has_checkpoint)
        parts = trained_network(
            transformers.AutoModelForImageClassification, repo, revision, has_checkpoint
        )
        parts.transform = _Process(image_processor(repo, revision))
    return parts


@dataclass(frozen=True)
class _Process:
    processor: Any

    def __call__(self, picture: Any) -> torch.Tensor:
        return self.processor(picture.convert("RGB"), return_tensors="pt")["pixel_values"][0]

    def __repr__(self) -> str:
        return " ".join(repr(self.processor).split())


def timm(
    repo: str, has_checkpoint: bool, revision: str | None = None, num_classes: int | None = None
) -> ModelParts:
    library = import_extra("timm", "vision")
    refuse_random_head(num_classes, has_checkpoint)
    name = repo.removeprefix("timm/")
    name = f"hf-hub:{name}" if "/" in name and ":" not in name else name
    with loading(repo):
        if revision is not None:
            name = f"{name if ':' in name else f'hf-hub:timm/{name}'}@{revision}"
        net = library.create_model(name, pretrained=not has_checkpoint, num_classes=num_classes)
    settings = library.data.resolve_model_data_config(net)
    parts = ModelParts(net, pretrained=True, transform=library.data.create_transform(**settings))
    if net.num_classes == 0:
        parts.head = FEATURES
    hub_name = (net.pretrained_cfg.get("hf_hub_id") or "").partition("@")[0]
    if hub_name and not has_checkpoint:
        parts.record = hub_record(hub_name, revision, has_checkpoint)
    if num_classes is None:
        parts.labels = net.pretrained_cfg.get("label_names")
        if not parts.labels and (subset := library.data.infer_imagenet_subset(net)):
            info = library.data.ImageNetInfo(subset)
            synsets = info.label_names()
            parts.labels = [f"{info.label_name_to_description(s)}, {s}" for s in synsets]
    return parts
