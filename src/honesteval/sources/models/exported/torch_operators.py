"""What the operators in a graph of torch's show: training mode, and what hides FLOPs."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

UNKNOWN = object()  # an argument that is only computed when the graph runs
_QUANTISED = re.compile(r"quantized|quantize_per")
# Torch has no formula for their FLOPs, so they would count as none.
_FUSED = re.compile(
    r"mkldnn|prepacked|_transformer_encoder_layer|_native_multi_head_attention|_for_cpu$"
    r"|cudnn_convolution_|_cudnn_rnn"
)


def is_in_training_mode(arguments: Mapping[str, Any]) -> bool:
    """Whether an operator with these arguments does what it would not do after `eval()`."""
    if isinstance(rate := arguments.get("dropout_p"), float):  # attention has no flag
        return rate > 0
    if not any(arguments.get(flag) is True for flag in ("train", "training", "use_input_stats")):
        return False
    if "momentum" in arguments:  # a norm without running statistics is the same in both modes
        return arguments.get("running_mean") is not None
    return arguments.get("p", arguments.get("dropout")) != 0


def are_quantised(operators: Iterable[str]) -> bool:
    return any(_QUANTISED.search(name) for name in operators)


def why_flops_are_hidden(operators: Iterable[str]) -> str | None:
    fused = next((name for name in operators if _FUSED.search(name)), None)
    return fused and f"the graph holds the fused operator {fused}"
