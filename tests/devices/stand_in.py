"""A stand-in for a GPU, on a machine without one.

Its tensors are ordinary ones whose storage carries a mark, so views, parameters and autograd work
as ever, and results equal the CPU's. While `gpu()` is active, a marked tensor names the GPU as its
device and is held to a GPU's rules. Nothing of it outlasts the block.
"""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from unittest import mock

import numpy as np
import torch
import torch._dynamo  # imported before the patches, as it remembers which devices there are
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

CPU = torch.device("cpu")
# They only look at a tensor, or do not mind where their second argument is.
_INDIFFERENT = {"__set__", "_parse_to", "device", "_has_compatible_shallow_copy_type", "backward"}
_MAY_MIX = {"copy_", "expand_as", "view_as", "reshape_as"}
_INDEXING = {"__getitem__", "__setitem__"}
_TAKE_LENGTHS = {"lstm", "gru", "rnn_tanh", "_pack_padded_sequence", "_pad_packed_sequence"}
# They hand values to Python, or make a tensor whose size depends on values.
_READS = {"numpy", "item", "tolist", "__bool__", "__int__", "__float__", "__index__", "equal"}
_SIZED_BY_VALUES = {"nonzero", "argwhere", "unique", "unique_consecutive", "bincount"}
_SIZED_BY_VALUES |= {"masked_select", "repeat_interleave"}


@dataclass
class Traffic:
    """What would cross between the host and a GPU."""

    bytes_to_host: int = 0
    waits: int = 0  # times that the host would stop until the GPU has done all that is queued

    def note(self, name, args, kwargs, to_gpu):
        """Of a call that involves the GPU. `to_gpu` is None unless it names a device."""
        source = args[0] if args else None
        if name in _READS or (to_gpu is False and is_on_gpu(source)):
            self.bytes_to_host += source.nbytes
            self.waits += 1
        elif to_gpu and name in ("to", "cuda", "tensor", "as_tensor") and not is_on_gpu(source):
            self.waits += not kwargs.get("non_blocking")
        elif name in _SIZED_BY_VALUES or (name == "where" and len(args) == 1):
            self.waits += 1
        elif name in _INDEXING:
            self.waits += sum(map(_index_waits, args[1] if type(args[1]) is tuple else [args[1]]))


def _index_waits(index):
    """A mask must be counted, and indices on the host must be copied."""
    if is_on_gpu(index):
        return index.dtype == torch.bool
    return isinstance(index, torch.Tensor | np.ndarray | list)


def is_on_gpu(value):
    return isinstance(value, torch.Tensor) and hasattr(value.untyped_storage(), "on_gpu")


def _tensors(nest):
    return [leaf for leaf in tree_leaves(nest) if isinstance(leaf, torch.Tensor)]


def _pinned(tensor, *args, **kwargs):
    if is_on_gpu(tensor):
        raise RuntimeError("cannot pin a tensor that is on the GPU")
    return tensor


class _Rules(TorchFunctionMode):
    def __init__(self, kind, traffic):
        super().__init__()
        self.device, self.traffic = torch.device(kind, 0), traffic

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name == "__get__":
            return self._attribute(function, args[0])
        if name in _INDIFFERENT:
            return function(*args, **kwargs)
        given = _tensors((args, kwargs))
        from_gpu = any(map(is_on_gpu, given))
        named = self._named_device(name, args, kwargs)
        if not from_gpu and named in (None, CPU):
            return function(*args, **kwargs)
        if named is None:
            self._refuse_what_a_gpu_would(name, args, kwargs, given)
        self.traffic.note(name, args, kwargs, None if named is None else named != CPU)
        if name in ("cuda", "cpu"):
            result = args[0]
        else:
            args, kwargs = tree_map(lambda v: CPU if self._names_gpu(v) else v, (args, kwargs))
            result = function(*args, **kwargs)
        if named is not None:
            return self._moved(result, given, to_gpu=named != CPU)
        made = (
            _tensors(result)[:1] if name.startswith(("_pack_", "_pad_packed")) else _tensors(result)
        )
        for tensor in made:
            if not any(tensor.untyped_storage() is other.untyped_storage() for other in given):
                self._mark(tensor)
        return result

    def _attribute(self, getter, tensor):
        name, value = getattr(getter.__self__, "__name__", ""), getter(tensor)
        if not is_on_gpu(tensor):
            return value
        if name == "grad" and value is not None:
            self._mark(value)
        answers = {"device": self.device, "is_cpu": False, f"is_{self.device.type}": True}
        return answers.get(name, value)

    def _names_gpu(self, value):
        return isinstance(value, str | torch.device) and str(value).startswith(self.device.type)

    def _named_device(self, name, args, kwargs):
        if name in ("cuda", "cpu"):
            return CPU if name == "cpu" else self.device
        for value in (kwargs.get("device"), *(args[1:] if name in ("to", "type_as") else ())):
            if isinstance(value, str | torch.device | torch.Tensor):
                return self.device if self._names_gpu(value) or is_on_gpu(value) else CPU
        return None

    def _refuse_what_a_gpu_would(self, name, args, kwargs, given):
        if name == "__array__" or (name == "numpy" and not kwargs.get("force")):
            raise TypeError(f"can't convert {self.device} device type tensor to numpy")
        if name in _TAKE_LENGTHS:
            lengths = [tensor for tensor in given if tensor.dtype == torch.int64]
            if any(map(is_on_gpu, lengths)):
                raise RuntimeError("lengths and batch_sizes must be on the CPU")
            given = [tensor for tensor in given if tensor.dtype != torch.int64]
        if name in _INDEXING and is_on_gpu(args[0]):
            # Indices may be anywhere, and a slice may be filled from anywhere.
            scatters = any(
                isinstance(i, torch.Tensor | list) for i in (args[1], *_tensors(args[1]))
            )
            given = _tensors(args[2:]) if scatters else []
        if name not in _MAY_MIX and any(t.ndim and not is_on_gpu(t) for t in given):
            raise RuntimeError(f"{name} got tensors on two devices, {self.device} and cpu")

    def _moved(self, result, given, to_gpu):
        if not isinstance(result, torch.Tensor):
            return result
        source = given[0] if given else None
        if source is not None and is_on_gpu(source) != to_gpu:
            if not to_gpu:
                self._refuse_float64(result)  # MPS casts before it copies
            result = result.clone()
        if to_gpu:
            self._mark(result)
        return result

    def _mark(self, tensor):
        self._refuse_float64(tensor)
        tensor.untyped_storage().on_gpu = True

    def _refuse_float64(self, tensor):
        if self.device.type == "mps" and tensor.dtype == torch.float64:
            raise TypeError("MPS does not support float64")


@contextmanager
def gpu(kind="cuda", traffic=None):
    """Yields the device. `kind` is "cuda", or "mps", which has no float64.

    `traffic` counts the copies and the waits.
    """
    own_generator = torch.Generator()
    patches = {
        "cuda": {
            "torch.cuda.is_available": lambda: True,
            "torch.cuda.get_device_name": lambda device=None: "stand-in",
            "torch.cuda.is_current_stream_capturing": lambda: False,
            "torch.cuda.is_bf16_supported": lambda *args, **kwargs: True,
            "torch.accelerator.is_available": lambda: True,  # so that a loader does pin
            "torch.accelerator.current_device_index": lambda: 0,
            "torch.accelerator.set_device_index": lambda index: None,
            "torch.cuda.current_device": lambda: 0,
            "torch.cuda.set_device": lambda index: None,
        },
        "mps": {
            "torch.backends.mps.is_available": lambda: True,
            "torch.mps.manual_seed": own_generator.manual_seed,
            "torch.mps.get_rng_state": own_generator.get_state,
            "torch.mps.set_rng_state": own_generator.set_state,
        },
    }
    with ExitStack() as stack:
        stack.enter_context(mock.patch("torch.Tensor.pin_memory", _pinned))  # in any thread
        for target, replacement in patches[kind].items():
            stack.enter_context(mock.patch(target, replacement, create=True))
        yield stack.enter_context(_Rules(kind, traffic or Traffic())).device
