"""Models from users' own code and from model hubs, each with its own preprocessing and labels."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from honesteval.core.errors import InputError, import_extra, listed, unknown, warn
from honesteval.core.files import file_sha256
from honesteval.sources.parts import ModelParts


def custom(net: Any) -> ModelParts:
    if not callable(net):
        raise InputError(f"model.net gave a {type(net).__name__}.\nHave it return an nn.Module.")
    return ModelParts(net)


def hf_text(
    repo: str, has_checkpoint: bool, revision: str | None = None, max_length: int | None = None
) -> ModelParts:
    with _from_hub(repo) as transformers:
        parts = _classifier(
            transformers.AutoModelForSequenceClassification, repo, revision, has_checkpoint
        )
        tokeniser = transformers.AutoTokenizer.from_pretrained(repo, revision=revision)
    positions = getattr(parts.net.config, "max_position_embeddings", None) or 10**9
    limit = max_length or min(tokeniser.model_max_length, positions)
    parts.collate = _Tokenise(tokeniser, limit)
    parts.record["data"] = {"transform": f"{type(tokeniser).__name__}, cut at {limit} tokens"}
    return parts


@dataclass
class _Tokenise:
    tokeniser: Any
    limit: int
    warned: bool = field(default=False, repr=False)

    def __call__(self, items: list[Any]) -> tuple[dict[str, Any], Any]:
        texts, labels = zip(*items, strict=True)
        if not isinstance(texts[0], str | tuple):
            raise InputError("model=hf_text needs texts as inputs.\nUse data=text_table.")
        columns = [texts] if isinstance(texts[0], str) else zip(*texts, strict=True)
        options = {"padding": True, "truncation": True, "max_length": self.limit}
        tokens = self.tokeniser(*map(list, columns), **options, return_tensors="pt")
        if not self.warned and any(text.overflowing for text in tokens.encodings or ()):
            warn(f"some texts are longer than {self.limit} tokens; the model sees their start.")
            self.warned = True
        return dict(tokens), torch.as_tensor(labels)


def hf_image(repo: str, has_checkpoint: bool, revision: str | None = None) -> ModelParts:
    with _from_hub(repo) as transformers:
        parts = _classifier(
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


@contextlib.contextmanager
def _from_hub(repo: str) -> Iterator[Any]:
    transformers = import_extra("transformers", "hf")
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # what matters of its report is raised below
    transformers.logging.disable_progress_bar()
    try:
        with _loading(repo):
            yield transformers
    finally:
        transformers.logging.set_verbosity(verbosity)


@contextlib.contextmanager
def _loading(repo: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # a hub's client fails in many ways
        cause = str(error).strip().splitlines()[0][:200] if str(error).strip() else repr(error)
        raise InputError(
            f"the model {repo!r} could not be loaded ({cause}).\n"
            "Check model.repo, and that it is a classifier that this machine can reach."
        ) from error


def _classifier(auto: Any, repo: str, revision: str | None, has_checkpoint: bool) -> ModelParts:
    net, report = auto.from_pretrained(
        repo, revision=revision, output_loading_info=True, trust_remote_code=False
    )
    missing = sorted(key for key in report["missing_keys"] if "num_batches_tracked" not in key)
    if missing and not has_checkpoint:
        raise InputError(
            f"{repo} has no weights for {listed(missing, 3)}, which would stay random.\n"
            "Name a model that is fine-tuned for classification, or set model.checkpoint."
        )
    labels = [net.config.id2label[index] for index in range(net.config.num_labels)]
    unnamed = len(labels) < 2 or all(re.fullmatch(r"LABEL_\d+", label) for label in labels)
    record = _hub_record(repo, revision, has_checkpoint)
    return ModelParts(net, pretrained=True, labels=None if unnamed else labels, record=record)


def _hub_record(repo: str, revision: str | None, has_checkpoint: bool) -> dict[str, Any]:
    """The commit that the hub's cache resolved the revision to, and the weights file's hash."""
    from huggingface_hub import try_to_load_from_cache

    record: dict[str, Any] = {"model": {"name": repo, "repo": repo, "revision": revision}}
    local = Path(repo).is_dir()
    for name in ("model.safetensors", "pytorch_model.bin", "model.safetensors.index.json"):
        found = Path(repo, name) if local else try_to_load_from_cache(repo, name, revision=revision)
        if isinstance(found, str | Path) and (file := Path(found).absolute()).is_file():
            record["model"]["revision"] = revision if local else file.parent.name
            if not has_checkpoint and file.suffix != ".json":
                record["checkpoint"] = {"path": str(file), "sha256": file_sha256(file)}
            break
    return record


def timm(
    repo: str, has_checkpoint: bool, revision: str | None = None, num_classes: int | None = None
) -> ModelParts:
    library = import_extra("timm", "vision")
    _refuse_random_head(num_classes, has_checkpoint)
    name = repo.removeprefix("timm/")
    name = f"hf-hub:{name}" if "/" in name and ":" not in name else name
    with _loading(repo):
        if revision is not None:
            name = f"{name if ':' in name else f'hf-hub:timm/{name}'}@{revision}"
        net = library.create_model(name, pretrained=not has_checkpoint, num_classes=num_classes)
    settings = library.data.resolve_model_data_config(net)
    parts = ModelParts(net, pretrained=True, transform=library.data.create_transform(**settings))
    hub_name = (net.pretrained_cfg.get("hf_hub_id") or "").partition("@")[0]
    if hub_name and not has_checkpoint:
        parts.record = _hub_record(hub_name, revision, has_checkpoint)
    if num_classes is None:
        parts.labels = net.pretrained_cfg.get("label_names")
        if not parts.labels and (subset := library.data.infer_imagenet_subset(net)):
            info = library.data.ImageNetInfo(subset)
            synsets = info.label_names()
            parts.labels = [f"{info.label_name_to_description(s)}, {s}" for s in synsets]
    return parts


def torchvision(
    repo: str, has_checkpoint: bool, weights: str = "DEFAULT", num_classes: int | None = None
) -> ModelParts:
    models = import_extra("torchvision.models", "vision")
    _refuse_random_head(num_classes, has_checkpoint)
    if repo not in models.list_models(models):
        raise unknown("torchvision classifier", repo, models.list_models(models))
    versions = models.get_model_weights(repo).__members__
    if weights not in versions:
        raise unknown(f"weights of {repo}", weights, versions)
    chosen = versions[weights]
    head = {} if num_classes is None else {"num_classes": num_classes}
    with _loading(repo):
        net = models.get_model(repo, weights=None if has_checkpoint else chosen, **head)
    return ModelParts(
        net,
        pretrained=True,
        labels=None if head else chosen.meta["categories"],
        transform=chosen.transforms(),
        record={"model": {"name": repo, "revision": None if has_checkpoint else str(chosen)}},
    )


def _refuse_random_head(num_classes: int | None, has_checkpoint: bool) -> None:
    if num_classes is not None and not has_checkpoint:
        raise InputError(
            "model.num_classes makes a new head with random weights.\n"
            "Set model.checkpoint to the weights that were trained with it."
        )
