"""Looking at a network's tensors, whichever layout or subclass they have."""

from typing import Any

import torch


def has_values(value: Any) -> bool:
    is_tensor = isinstance(value, torch.Tensor)
    return is_tensor and not torch.nn.parameter.is_lazy(value) and not value.is_meta


def is_wrapper(tensor: torch.Tensor) -> bool:
    """Whether it keeps its numbers in other tensors, as torchao's weights do."""
    return hasattr(tensor, "__tensor_flatten__")


def dense_parts(tensor: torch.Tensor) -> list[torch.Tensor]:
    """The ordinary tensors, on the CPU, that hold its numbers."""
    if is_wrapper(tensor):
        names = tensor.__tensor_flatten__()[0]  # type: ignore[attr-defined]
        return [part for name in names for part in dense_parts(getattr(tensor, name))]
    plain = tensor.dequantize() if tensor.is_quantized else tensor.detach().to_dense()
    return [plain.cpu()]


def same_values(first: torch.Tensor, second: torch.Tensor) -> bool:
    """In any dtype, and with NaN equal to NaN."""
    ones, others = dense_parts(first), dense_parts(second)
    return len(ones) == len(others) and all(map(_same_numbers, ones, others))


def _same_numbers(first: torch.Tensor, second: torch.Tensor) -> bool:
    first, second = first.reshape(-1), second.reshape(-1)
    if first.dtype != second.dtype:
        wide = torch.complex128 if first.is_complex() or second.is_complex() else torch.float64
        first, second = first.to(wide), second.to(wide)
    if first.shape != second.shape:
        return False
    return torch.equal(first, second) or bool(
        ((first == second) | (first.isnan() & second.isnan())).all()
    )


def memory_of(tensor: torch.Tensor) -> Any:
    """The same for tensors that are tied."""
    if is_wrapper(tensor) or tensor.layout != torch.strided or not tensor.numel():
        return id(tensor)
    return tensor.device, tensor.data_ptr(), tensor.shape, tensor.stride()
