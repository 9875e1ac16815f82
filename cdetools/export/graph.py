"""A trained model as an ONNX graph, from bytes to probabilities."""

import io
import json
import logging
import tempfile
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from cdelib.acia.erm import ImageBatch
from cdelib.messages import CdelibError
from cdelib.methods.base import Method
from cdetools.runs.pairs.run import Run
from cdetools.runs.run import StoredRun

OUTPUTS = ["probabilities", "embedding"]
_FORMAT, _OPSET = 1, 18


class Graph(nn.Module):
    inputs: tuple[str, ...]
    about: dict[str, list[str]]  # the names of its answers, for the metadata


class FromPairs(Graph):
    def __init__(self, model: nn.Module, actions: list[str]) -> None:
        super().__init__()
        self.model, self.inputs, self.about = model, ("before", "after"), {"actions": actions}

    def forward(self, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        logits, embedding = self.model(*(frames.permute(0, 3, 1, 2).float() / 255 for frames in (before, after)))
        return logits.softmax(dim=1), embedding


class FromImages(Graph):
    def __init__(self, method: Method, labels: list[str]) -> None:
        super().__init__()
        self.method: Any = method
        self.inputs, self.about = ("image",), {"actions": labels, "labels": labels}

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        _, high, logits = self.method.levels(ImageBatch(self.method.precompute_frames(image)))
        return logits.softmax(dim=1), high.flatten(1)


def graph_of(run: StoredRun) -> Graph:
    if isinstance(run, Run):
        return FromPairs(run.model, run.actions)
    if run.record["scale"]:
        raise CdelibError("This run's labels are numbers, not classes, so it cannot be exported. Use `cdelib predict`.")
    return FromImages(run.plain_method(), run.record["labels"])


def onnx_bytes(model: Graph, size: tuple[int, int], crop: bool, int8: bool) -> bytes:
    import onnx

    inputs = list(model.inputs)
    example = tuple(torch.randint(256, (3, *size, 3), dtype=torch.uint8, generator=torch.Generator()) for _ in inputs)
    content: Any = io.BytesIO()
    axes = {name: {0: "batch"} for name in (*inputs, *OUTPUTS)}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # about what tracing may miss. The answers are checked afterwards.
        try:
            # Tracing takes a few seconds, and torch.export ten times as long.
            names: dict[str, Any] = {"input_names": inputs, "output_names": OUTPUTS, "dynamic_axes": axes}
            torch.onnx.export(model.eval(), example, content, dynamo=False, opset_version=_OPSET, **names)
        except RuntimeError as error:
            raise CdelibError(f"This model cannot be written as ONNX: {str(error).splitlines()[0]}") from error
        graph = onnx.load_from_string(content.getvalue())
        graph = _quantised(graph) if int8 else graph
    about = {**model.about, "size": list(size), "crop": crop, "format": _FORMAT}
    onnx.helper.set_model_props(graph, {name: json.dumps(value) for name, value in about.items()})
    return graph.SerializeToString()


def _quantised(graph: Any) -> Any:
    """Only the backbone's matrix products: the rest is a small share of the time, and more sensitive."""
    import onnx
    from onnxruntime.quantization import QuantType, quantize_dynamic

    heads = [node.name for node in graph.graph.node if not any(part in node.name for part in ("/attn/", "/mlp/"))]
    logging.disable(logging.WARNING)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            # Seven bits for the weights, because eight can overflow on a processor without VNNI.
            options = {"per_channel": True, "reduce_range": True, "weight_type": QuantType.QInt8}
            quantize_dynamic(graph, path := Path(scratch) / "model.onnx", ["MatMul"], nodes_to_exclude=heads, **options)
            return onnx.load(path)
    finally:
        logging.disable(logging.NOTSET)
