"""ONNX models, run by ONNX Runtime on the CPU. They hold no code."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from honesteval.core.errors import InputError, import_extra
from honesteval.sources.models.exported.graph import BatchSizes, Facts, Graph, Input

# By the names of `onnx.TensorProto`.
_DTYPES = {
    "BFLOAT16": torch.bfloat16,
    "FLOAT16": torch.float16,
    "FLOAT": torch.float32,
    "DOUBLE": torch.float64,
    "BOOL": torch.bool,
    "UINT8": torch.uint8,
    "INT8": torch.int8,
    "INT16": torch.int16,
    "INT32": torch.int32,
    "INT64": torch.int64,
}
# The narrowest first.
_PRECISIONS = {"BFLOAT16": "bf16", "FLOAT16": "fp16", "FLOAT": "fp32", "DOUBLE": "fp64"}
_QUANTISED = re.compile(r"(?i)quantize|^QLinear|^QGemm|Integer|NBits")
_FATAL_ONLY = 4  # errors are raised anyway, and would be printed too


class Onnx(Graph):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.module = None
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        onnx, runtime = import_extra("onnx", "onnx"), import_extra("onnxruntime", "onnx")
        runtime.disable_telemetry_events()
        # By its bytes, since onnx goes by the suffix of a path.
        model = onnx.load_model_from_string(path.read_bytes())
        graphs = [inner for top in (model.graph, *model.functions) for inner in _graphs(top)]
        nodes = [node for graph in graphs for node in graph.node]
        tensors = dict(_constants(graphs))
        external_files = _external_files(list(_all_tensors(graphs)), path)

        options = runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.log_severity_level = _FATAL_ONLY
        self._session = runtime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
        self._outputs = [output.name for output in self._session.get_outputs()]

        type_name = onnx.TensorProto.DataType.Name
        # An old exporter lists the weights among the inputs.
        declared = [value for value in model.graph.input if value.name not in tensors]
        inputs = tuple(_input(value, type_name) for value in declared)
        types = {type_name(tensor.data_type) for tensor in tensors.values() if tensor.dims}
        types = types or {type_name(value.type.tensor_type.elem_type) for value in declared}
        floats = [name for name in _PRECISIONS if name in types]
        is_quantised = any(_QUANTISED.search(node.op_type) for node in nodes)
        precision = _PRECISIONS[floats[0]] if floats else "fp32"

        def flag(name: str) -> bool:
            return name in tensors and bool(
                onnx.numpy_helper.to_array(tensors[name], str(path.parent)).all()
            )

        self.facts = Facts(
            inputs=inputs,
            batch_sizes=_batch_sizes(inputs),
            in_training_mode=tuple(
                node.op_type
                for node in nodes
                # A dropout's further inputs are its rate and its mode.
                if (node.op_type == "Dropout" and len(node.input) > 2 and flag(node.input[2]))
                # Only in training mode does a batch norm give its statistics too.
                or (node.op_type == "BatchNormalization" and len(node.output) > 1)
            ),
            is_quantised=is_quantised,
            hides_parameters="ONNX does not tell parameters from constants, and folds layers",
            hides_flops="ONNX Runtime does not show its operations",
            external_files=external_files,
            record={
                "model": {"dtypes": sorted(str(_DTYPES[n]).removeprefix("torch.") for n in floats)},
                "hardware": {"precision": "quantised" if is_quantised else precision},
                "versions": {"onnxruntime": runtime.__version__},
            },
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # it has no state, and a copy would read the file again

    def forward(self, inputs: dict[str, Any]) -> Any:
        arrays = {name: _array(value) for name, value in inputs.items()}
        outputs = [_tensor(value) for value in self._session.run(None, arrays)]
        return outputs[0] if len(outputs) == 1 else dict(zip(self._outputs, outputs, strict=True))


def _array(value: Any) -> Any:
    return value.detach().contiguous().numpy() if isinstance(value, torch.Tensor) else value


def _tensor(value: Any) -> Any:
    is_numeric = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    return torch.from_numpy(value) if is_numeric else value


def _graphs(graph: Any) -> Iterator[Any]:
    """The graph or function, and the bodies of its branches and loops."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            for inner in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                yield from _graphs(inner)


def _constants(graphs: list[Any]) -> Iterator[tuple[str, Any]]:
    for graph in graphs:
        for tensor in getattr(graph, "initializer", ()):
            yield tensor.name, tensor
        for node in graph.node:
            if node.op_type == "Constant" and node.attribute[0].HasField("t"):
                yield node.output[0], node.attribute[0].t


def _all_tensors(graphs: list[Any]) -> Iterator[Any]:
    for graph in graphs:
        yield from getattr(graph, "initializer", ())
        for sparse in getattr(graph, "sparse_initializer", ()):
            yield from (sparse.values, sparse.indices)
        for node in graph.node:
            for attribute in node.attribute:
                yield from (attribute.t, *attribute.tensors)


def _external_files(tensors: list[Any], path: Path) -> tuple[Path, ...]:
    entries = (entry for tensor in tensors for entry in tensor.external_data)
    names = list(dict.fromkeys(entry.value for entry in entries if entry.key == "location"))
    for name in names:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise InputError(
                f"the ONNX model names weights outside its folder, in {name}.\n"
                "Save it again with its external data beside it."
            )
        if not (path.parent / name).is_file():
            raise InputError(
                f"the weights of {path.name} are in {name}, which is not beside it.\n"
                "Copy that file too."
            )
    return tuple(path.parent / name for name in names)


def _input(value: Any, type_name: Any) -> Input:
    tensor = value.type.tensor_type
    shape = tuple(axis.dim_value if axis.dim_value > 0 else None for axis in tensor.shape.dim)
    dtype = _DTYPES.get(type_name(tensor.elem_type))
    return Input(value.name, dtype, shape if tensor.HasField("shape") else None)


def _batch_sizes(inputs: tuple[Input, ...]) -> BatchSizes:
    firsts = {own.shape[0] for own in inputs if own.shape}
    fixed = firsts.pop() if len(firsts) == 1 else None
    return BatchSizes() if fixed is None else BatchSizes(fixed, fixed)
