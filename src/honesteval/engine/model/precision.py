"""The precision that a model really runs in, which need not be the one that was asked for."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from honesteval.core.batches import leaves
from honesteval.engine.model.forward import tensors_of

# The narrowest first.
_NAMES = {
    torch.bfloat16: "bf16",
    torch.float16: "fp16",
    torch.float32: "fp32",
    torch.float64: "fp64",
}


def precision_of(model: Any, asked: str) -> str:
    """Without autocast, that of the model's narrowest parameters."""
    if asked != "fp32" or not isinstance(model, torch.nn.Module):
        return asked
    return _narrowest(parameter.dtype for parameter in model.parameters()) or asked


def is_narrow(model: Any, precision: str) -> bool:
    """Whether it computes or keeps anything in fewer than 32 bits, and so rounds coarsely."""
    sizes = (tensor.element_size() for tensor in tensors_of(model) if tensor.is_floating_point())
    return precision in ("bf16", "fp16") or any(size < 4 for size in sizes)


def observed_precision(run: Callable[[], Any]) -> str | None:
    """That of the narrowest product or convolution. It shows an autocast inside the model."""
    with _Products() as products:
        run()
    return _narrowest(products.dtypes)


def tf32_flags() -> dict[str, bool]:
    """Whether CUDA may round float32 products and convolutions to ten bits."""
    backends: Any = torch.backends
    if not hasattr(backends, "fp32_precision"):  # before torch 2.9
        return {"matmul": backends.cuda.matmul.allow_tf32, "convolution": backends.cudnn.allow_tf32}
    return {
        "matmul": backends.cuda.matmul.fp32_precision == "tf32",
        "convolution": backends.cudnn.conv.fp32_precision == "tf32",
    }


def _narrowest(dtypes: Iterable[torch.dtype]) -> str | None:
    found = set(dtypes)
    return next((name for dtype, name in _NAMES.items() if dtype in found), None)


class _Products(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.dtypes: set[torch.dtype] = set()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # to skip the compiler, torch would import it

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = func(*args, **(kwargs or {}))
        if getattr(func, "overloadpacket", None) in flop_registry:
            self.dtypes.update(tensor.dtype for tensor in leaves(output))
        return output
