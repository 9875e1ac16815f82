"""A trained model as an ONNX graph, from bytes to probabilities."""

import io
import json
import logging
import os
import tempfile
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from cdelib.acia.erm import ImageBatch
from cdelib.messages import CdelibError
from cdetools.runs.pairs.run import Run
from cdetools.runs.run import StoredRun

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before the import, or onnxruntime reports to its maker
try:
    import onnx
    from onnxruntime import InferenceSession as InferenceSession
    from onnxruntime.quantization import QuantType, quantize_dynamic
except ImportError as error:
    raise CdelibError('Exporting needs the extra cdelib[export]. In the clone: pip install ".[export]".') from error

_OUTPUTS = ["probabilities", "embedding"]
_FORMAT, _OPSET = 1, 18


class Graph(nn.Module):
    """A run's model with the file's `inputs`, and its metadata as `about`."""

    def __init__(self, run: StoredRun) -> None:
        super().__init__()
        if not isinstance(run, Run) and run.record["scale"]:
            raise CdelibError("This run's labels are numbers, so it cannot be exported. Use `cdelib predict`.")
        self.model: Any = run.model if isinstance(run, Run) else run.plain_method()
        self.inputs = ["before", "after"] if run.on_pairs else ["image"]
        names = run.actions if isinstance(run, Run) else run.record["labels"]
        self.about = dict.fromkeys(["actions"] if run.on_pairs else ["actions", "labels"], names)
        self.about |= {"size": list(run.method.backbone.spec.size), "crop": run.settings["crop"], "format": _FORMAT}
        self.about["resample"] = "bilinear" if run.record.get("bilinear") else "bicubic"
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm1d) and layer.weight is None:  # the exporter cannot always tell its width
                del layer.weight, layer.bias
                layer.register_buffer("weight", torch.ones(layer.num_features), persistent=False)
                layer.register_buffer("bias", torch.zeros(layer.num_features), persistent=False)

    def forward(self, *pictures: Tensor) -> tuple[Tensor, Tensor]:
        if len(pictures) == 2:
            logits, embedding = self.model(*(frames.permute(0, 3, 1, 2).float() / 255 for frames in pictures))
        else:
            _, embedding, logits = self.model.levels(ImageBatch(self.model.precompute_frames(pictures[0])))
        return logits.softmax(dim=1), embedding.flatten(1)


def onnx_bytes(graph: Graph, int8: bool) -> bytes:
    shape, content = (3, *graph.about["size"], 3), io.BytesIO()
    example = tuple(torch.randint(256, shape, dtype=torch.uint8, generator=torch.Generator()) for _ in graph.inputs)
    axes = {name: {0: "batch"} for name in (*graph.inputs, *_OUTPUTS)}
    options: dict[str, Any] = {
        "f": content,
        "input_names": graph.inputs,
        "output_names": _OUTPUTS,
        "dynamic_axes": axes,
    }
    with warnings.catch_warnings(action="ignore"), torch.no_grad():  # of what tracing may miss. It is checked later.
        try:
            # Tracing takes a few seconds, and torch.export ten times as long.
            torch.onnx.export(graph.eval(), example, dynamo=False, opset_version=_OPSET, **options)
        except RuntimeError as error:
            raise CdelibError(f"This model cannot be written as ONNX: {str(error).splitlines()[0]}") from error
        model = onnx.load_from_string(content.getvalue())
        model = _one_at_a_time(_quantised(model)) if int8 else model
    onnx.helper.set_model_props(model, {name: json.dumps(value) for name, value in graph.about.items()})
    return model.SerializeToString()


def _quantised(model: onnx.ModelProto) -> onnx.ModelProto:
    """Only the backbone's matrix products: the rest is a small share of the time, and more sensitive."""
    # A matrix that is used twice gets an alias, which the quantiser would leave in floats.
    for alias in [node for node in model.graph.node if node.op_type == "Identity" and "::MatMul" in node.output[0]]:
        model.graph.node.remove(alias)
        for node in model.graph.node:
            node.input[:] = [alias.input[0] if name == alias.output[0] else name for name in node.input]
    heads = [node.name for node in model.graph.node if not any(part in node.name for part in ("/attn/", "/mlp/"))]
    logging.disable(logging.WARNING)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            # Seven bits for the weights, because eight can overflow on a processor without VNNI.
            options = {"per_channel": True, "reduce_range": True, "weight_type": QuantType.QInt8}
            quantize_dynamic(model, path := Path(scratch) / "model.onnx", ["MatMul"], nodes_to_exclude=heads, **options)
            return onnx.load(path)
    finally:
        logging.disable(logging.NOTSET)


def _one_at_a_time(model: onnx.ModelProto) -> onnx.ModelProto:
    """Loop over the batch. int8 takes its scales from a whole tensor, so samples would change each other's answers."""
    node, body = onnx.helper.make_node, onnx.compose.add_prefix_graph(model.graph, "one/")
    inputs, stacked = [value.name for value in model.graph.input], "{} as batches of one".format
    nodes = [
        node("Constant", [], ["axis"], value_ints=[1]),
        *(node("Unsqueeze", [name, "axis"], [stacked(name)]) for name in inputs),
        node("Scan", map(stacked, inputs), map(stacked, _OUTPUTS), body=body, num_scan_inputs=len(inputs)),
        *(node("Squeeze", [stacked(name), "axis"], [name]) for name in _OUTPUTS),
    ]
    model.graph.CopyFrom(onnx.helper.make_graph(nodes, "each sample", model.graph.input, model.graph.output))
    return model
