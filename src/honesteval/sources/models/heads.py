"""The kinds of head that a hub model may have, and the evaluators that fit each."""

from typing import Any

from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError
from honesteval.core.task_names import built_in_tasks
from honesteval.sources.parts import Head

_TAKES_ANY_HEAD = "probe"  # it reads a layer's features

FEATURES = Head("features", (_TAKES_ANY_HEAD,))
ONE_NUMBER = Head("one number a sample", ("classification", "regression", "multilabel"))
CLASSIFICATION = Head("classification", ("classification",), ("single_label_classification",))
DETECTION = Head("object detection", ("detection",), ("ForObjectDetection",))
SEGMENTATION = Head("segmentation", ("segmentation",), ("Segmentation",))
TAGGING = Head("token classification", ("token_classification",), ("ForTokenClassification",))
CAUSAL = Head(
    "causal language modelling",
    ("language_model", "multiple_choice"),
    ("ForCausalLM", "LMHeadModel"),
    is_pretraining=True,
)
MASKED = Head("masked language modelling", (), ("ForMaskedLM",), is_pretraining=True)
HEADS = (
    CLASSIFICATION,
    Head("regression", ("regression",), ("regression",)),
    Head("multi-label classification", ("multilabel",), ("multi_label_classification",)),
    TAGGING,
    Head("question answering", (), ("ForQuestionAnswering", "ForQuestionAnsweringSimple")),
    Head("scoring choices with a classifier", (), ("ForMultipleChoice",)),
    DETECTION,
    SEGMENTATION,
    Head("depth estimation", ("pixel_regression",), ("ForDepthEstimation",)),
    CAUSAL,
    MASKED,
    Head("text generation", (), ("ForConditionalGeneration",), is_pretraining=True),
)


def head_of(config: Any, is_fine_tuned: bool = False) -> Head | None:
    """What a transformers config says that its weights were trained for, if it does.

    The config of a fine-tuned model may still name the class that it was pretrained as.
    """
    heads = [head for head in HEADS if not (is_fine_tuned and head.is_pretraining)]
    marks = list(config.architectures or ())
    # One label of many is one logit for two classes.
    if config.problem_type != "multi_label_classification" or config.num_labels > 1:
        marks.append(config.problem_type or "")
    unsaid = ONE_NUMBER if config.num_labels == 1 else None
    return next((head for mark in marks for head in heads if mark.endswith(head.marks)), unsaid)


def check_evaluator_fits(head: Head | None, evaluator: str) -> None:
    """A task that is not built in is taken to know its model."""
    if head is None or evaluator in (*head.evaluators, _TAKES_ANY_HEAD):
        return
    if evaluator not in built_in_tasks():
        return
    cause = f"the repo's head is for {head.does}, which evaluator={evaluator} does not score."
    if head.is_certain:
        raise InputError(f"{cause}\n{what_fits(head)}")
    doubt(
        "ambiguous-output",
        f"{cause} If the weights that were laid over it were trained for {evaluator}, set "
        f"model.repo to a folder whose config says so. If not: {what_fits(head)}",
    )


def what_fits(head: Head) -> str:
    if not head.evaluators:
        return f"No built-in evaluator scores {head.does}; name another model."
    return f"Use evaluator={' or '.join(head.evaluators)}."


def refuse_random_head(num_classes: int | None, has_checkpoint: bool) -> None:
    if num_classes is not None and not has_checkpoint:
        raise InputError(
            "model.num_classes makes a new head with random weights.\n"
            "Set model.checkpoint to the weights that were trained with it."
        )
