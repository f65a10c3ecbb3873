"""A network of transformers, in float32, with trained weights in every layer."""

import contextlib
import importlib.util
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, import_extra, listed
from honesteval.sources.models.heads import (
    CAUSAL,
    CLASSIFICATION,
    DETECTION,
    MASKED,
    SEGMENTATION,
    TAGGING,
    head_of,
    what_fits,
)
from honesteval.sources.models.hub import hub_record, loading
from honesteval.sources.models.tensors import same_values
from honesteval.sources.parts import Head, ModelParts

# Left over from pretraining, or buffers that older releases saved.
_NOT_NEEDED = re.compile(
    r"pooler|position_ids|^cls\.|lm_head|attn\.(masked_)?bias|inv_freq|num_batches_tracked"
)
_CALLED = {
    CLASSIFICATION: "classifier",
    DETECTION: "detector",
    SEGMENTATION: "segmenter",
    TAGGING: "tagger",
    CAUSAL: "causal language model",
}


@contextlib.contextmanager
def from_hub(repo: str) -> Iterator[Any]:
    transformers = import_extra("transformers", "hf")
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # what matters of its report is raised below
    transformers.logging.disable_progress_bar()
    try:
        with loading(repo), _naming_the_extra():
            yield transformers
    finally:
        transformers.logging.set_verbosity(verbosity)


@contextlib.contextmanager
def _naming_the_extra() -> Iterator[None]:
    """Some networks take their backbone from timm, and some processors need torchvision."""
    try:
        yield
    except (ImportError, ValueError) as error:
        for library in ("timm", "torchvision"):
            if library in str(error).lower():
                import_extra(library, "vision")
        raise


def image_processor(repo: str, revision: str | None) -> Any:
    # From its own module: the top-level name refuses to load without torchvision.
    auto = import_extra("transformers.models.auto.image_processing_auto", "hf")
    return auto.AutoImageProcessor.from_pretrained(repo, revision=revision)


def trained_network(
    auto: Any, repo: str, revision: str | None, has_checkpoint: bool, wanted: Head = CLASSIFICATION
) -> ModelParts:
    """`auto` is the class that builds it, such as `AutoModelForImageClassification`."""
    transformers = import_extra("transformers", "hf")
    base = _base_of_adapter(transformers, repo, revision)
    source = {"revision": revision, "trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(
        base or repo, **(source if base in (None, repo) else {"trust_remote_code": False})
    )
    head = head_of(config)
    if wanted == CAUSAL:
        _refuse_non_causal(transformers, repo, config, head)
    if type(config) not in auto._model_mapping and (head or wanted != CLASSIFICATION):
        cause = f"transformers has no plain {_CALLED[wanted]} of its architecture"
        raise _unfit(repo, head, wanted, cause)
    # Since version 5, the default is the dtype of the file.
    dtype = {} if transformers.__version__.startswith("4.") else {"dtype": torch.float32}
    net, report = auto.from_pretrained(repo, output_loading_info=True, **source, **dtype)
    missing = {key for key in report["missing_keys"] if "num_batches_tracked" not in key}
    if base is not None and not has_checkpoint:
        missing |= _drawn_at_random(net, auto.from_pretrained(repo, **source, **dtype))
    if not has_checkpoint:
        if missing:
            cause = f"it has no weights for {listed(sorted(missing), 3)}, which would stay random"
            raise _unfit(repo, head, wanted, cause)
        _doubt_unused(repo, report["unexpected_keys"])
    head = head_of(config, is_fine_tuned=wanted != CAUSAL)
    if wanted == CAUSAL and head is not None and head.is_pretraining:
        head = CAUSAL  # a model of text and pictures has a causal part
    if head is not None and (has_checkpoint or base is not None):
        # The config describes the repo's own weights, and not those that were laid over them.
        head = replace(head, is_certain=False)
    labels = [net.config.id2label[index] for index in range(net.config.num_labels)]
    is_one_number = len(labels) < 2 and wanted != DETECTION
    unnamed = is_one_number or all(re.fullmatch(r"LABEL_\d+", label) for label in labels)
    return ModelParts(
        net,
        pretrained=True,
        labels=None if unnamed else labels,
        head=head,
        record=hub_record(repo, revision, has_checkpoint),
    )


def _refuse_non_causal(transformers: Any, repo: str, config: Any, head: Head | None) -> None:
    """transformers would build a causal model of these, and run it without a word."""
    remedy = "Name a causal model, such as distilbert/distilgpt2."
    if getattr(config, "is_encoder_decoder", False):
        raise InputError(f"{repo} is an encoder and a decoder, which is not scored.\n{remedy}")
    has_masked_form = type(config) in transformers.AutoModelForMaskedLM._model_mapping
    is_causal = getattr(config, "is_decoder", False) or getattr(config, "causal", False)
    if head is not None and not head.is_pretraining and has_masked_form:
        raise _unfit(repo, head, CAUSAL, "it does not predict the next token")
    if head == MASKED or (has_masked_form and not is_causal):
        raise InputError(
            f"{repo} is a masked model, which sees the tokens that it would have to predict.\n"
            f"{remedy}"
        )


def _base_of_adapter(transformers: Any, repo: str, revision: str | None) -> str | None:
    """The model that a PEFT adapter is laid over; None for any other repo."""
    file = transformers.utils.find_adapter_config_file(repo, revision=revision)
    if file is None:
        return None
    if importlib.util.find_spec("peft") is None:  # transformers would pass over the adapter
        raise InputError(f"{repo} is a PEFT adapter, and peft is not installed.\npip install peft")
    if Path(repo, "config.json").is_file():
        return repo
    return json.loads(Path(file).read_bytes())["base_model_name_or_path"]


def _drawn_at_random(first: torch.nn.Module, second: torch.nn.Module) -> set[str]:
    """What differs between two loads. Under an adapter, the base's missing keys go unreported."""
    again = second.state_dict()
    differing = {k for k, value in first.state_dict().items() if not same_values(value, again[k])}
    return {name for name in differing if ".original_module." not in name}  # PEFT replaces those


def _unfit(repo: str, head: Head | None, wanted: Head, cause: str) -> InputError:
    classifies = head is not None and bool({"classification", "multilabel"} & {*head.evaluators})
    if head is None or head.is_pretraining or (classifies and wanted == CLASSIFICATION):
        as_it_is = f" To score it as it is: {what_fits(CAUSAL)}" if head == CAUSAL != wanted else ""
        return InputError(
            f"{repo} is no trained {_CALLED[wanted]}: {cause}.\n"
            f"Name a model that is fine-tuned for {wanted.does}, or set model.checkpoint.{as_it_is}"
        )
    remedy = what_fits(head)
    if head == wanted:
        remedy = "Build its network with model=custom."
    elif head.evaluators and not classifies and head not in _CALLED:
        remedy += " Build its network with model=custom."
    return InputError(f"{repo} is for {head.does}: {cause}.\n{remedy}")


def _doubt_unused(repo: str, unexpected: Any) -> None:
    if unused := sorted(key for key in unexpected if not _NOT_NEEDED.search(key)):
        doubt(
            "ambiguous-weights",
            f"{len(unused):,} tensors of {repo} have no place in the network that its config "
            f"builds ({listed(unused, 3)}). If it was trained with a class of its own, build that "
            "with model=custom. If they play no part, name the weights' file as model.checkpoint "
            "and them in model.ignore_tensors.",
        )
