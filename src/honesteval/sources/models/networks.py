"""Models from users' own code and from model hubs, each with its own preprocessing and labels."""

from dataclasses import dataclass
from typing import Annotated, Any

import torch
from annotated_types import Ge

from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, import_extra, unknown
from honesteval.sources.models.heads import FEATURES
from honesteval.sources.models.hf_classifiers import classifier, from_hub
from honesteval.sources.models.hub import hub_record, loading
from honesteval.sources.models.tokenising import tokenise_for
from honesteval.sources.parts import ModelParts

# torchvision builds these otherwise when it loads its own weights into them.
_INCEPTIONS = ("inception_v3", "googlenet")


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
) -> ModelParts:
    with from_hub(repo) as transformers:
        parts = classifier(
            transformers.AutoModelForSequenceClassification, repo, revision, has_checkpoint
        )
        tokenise = tokenise_for(
            parts.net, tokenizer or repo, None if tokenizer else revision, max_length
        )
    parts.collate = tokenise
    parts.record["data"] = {"transform": tokenise.describe()}
    return parts


def hf_image(repo: str, has_checkpoint: bool, revision: str | None = None) -> ModelParts:
    with from_hub(repo) as transformers:
        parts = classifier(
            transformers.AutoModelForImageClassification, repo, revision, has_checkpoint
        )
        # From its own module: the top-level name refuses to load without torchvision.
        auto = import_extra("transformers.models.auto.image_processing_auto", "hf")
        processor = auto.AutoImageProcessor.from_pretrained(repo, revision=revision)
    parts.transform = _Process(processor)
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
    _refuse_random_head(num_classes, has_checkpoint)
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


def torchvision(
    repo: str,
    has_checkpoint: bool,
    weights: str = "DEFAULT",
    num_classes: int | None = None,
    transform_input: bool | None = None,
    aux_logits: bool | None = None,
) -> ModelParts:
    models = import_extra("torchvision.models", "vision")
    _refuse_random_head(num_classes, has_checkpoint)
    if repo not in models.list_models(models):
        raise unknown("torchvision classifier", repo, models.list_models(models))
    versions = models.get_model_weights(repo).__members__
    if weights not in versions:
        raise unknown(f"weights of {repo}", weights, versions)
    chosen = versions[weights]
    if repo not in _INCEPTIONS and (transform_input, aux_logits) != (None, None):
        raise InputError(
            f"{repo} has neither transform_input nor aux_logits.\nLeave those keys out."
        )
    if repo in _INCEPTIONS and has_checkpoint and transform_input is None:
        doubt(
            "preprocessing",
            f"{repo} was built without transform_input, which rescales its input, and a checkpoint "
            "does not say whether it was trained so. Set model.transform_input=true if it was "
            "fine-tuned from torchvision's weights, and false if it was trained from scratch.",
        )
    keys = {
        "num_classes": num_classes,
        "transform_input": transform_input,
        "aux_logits": aux_logits,
    }
    options = {key: value for key, value in keys.items() if value is not None}
    with loading(repo):
        net = models.get_model(repo, weights=None if has_checkpoint else chosen, **options)
    return ModelParts(
        net,
        pretrained=True,
        labels=None if num_classes is not None else chosen.meta["categories"],
        transform=chosen.transforms(),
        record={"model": {"name": repo, "revision": None if has_checkpoint else str(chosen)}},
    )


def _refuse_random_head(num_classes: int | None, has_checkpoint: bool) -> None:
    if num_classes is not None and not has_checkpoint:
        raise InputError(
            "model.num_classes makes a new head with random weights.\n"
            "Set model.checkpoint to the weights that were trained with it."
        )
