"""Write a trained model as one self-contained file, or as OpenVINO's pair."""

import copy
import json
import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import openvino as ov
import torch
from torch import Tensor, nn

from anomalib_tiae.deploy.card import CARD_KEY
from anomalib_tiae.errors import InputError
from anomalib_tiae.quiet import quietly

OUTPUT_NAMES = ["pred_score", "pred_label", "anomaly_map", "pred_mask"]


class Deployed(nn.Module):
    """The model from pixels to verdict, without anything that only training needs."""

    def __init__(self, module: Any) -> None:
        super().__init__()
        module.post_processor.require_calibration()
        latents = getattr(module.model, "latents", None)
        # The copy leaves the caller's model in its mode and on its device; the memo leaves the latents out.
        self.model = copy.deepcopy(module.model, {id(latents): None})
        self.post_processor = copy.deepcopy(module.post_processor)
        self.cpu().eval().requires_grad_(False)

    def forward(self, pictures: Tensor) -> Any:
        return self.post_processor(self.model(pictures), pictures.shape[-2:], self.model.region)


@contextmanager
def _whole_or_not_at_all(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        yield Path(scratch, path.name)
        for written in sorted(Path(scratch).iterdir()):
            written.replace(path.parent / written.name)


def export_torch(module: Any, path: Path) -> Path:
    deployed = Deployed(module)
    with _whole_or_not_at_all(path) as scratch:
        torch.save({"model": deployed, CARD_KEY: module.card.to_builtins()}, scratch)
    return path


def export_onnx(module: Any, path: Path, input_size: tuple[int, int] | None, **options: Any) -> Path:
    program = _onnx_program(module, input_size, options)
    program.model.metadata_props[CARD_KEY] = json.dumps(module.card.to_builtins())
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    with _whole_or_not_at_all(path) as scratch:
        program.save(scratch, external_data=False)
    return path


def export_openvino(
    module: Any,
    path: Path,
    input_size: tuple[int, int] | None = None,
    compression: Any = None,
    datamodule: Any = None,
    ov_options: dict[str, Any] | None = None,
    onnx_options: dict[str, Any] | None = None,
) -> Path:
    compression = getattr(compression, "value", compression)
    if compression not in (None, "fp16", "int8", "int8_ptq", "int8_acq"):
        raise InputError(f"compression_type is {compression!r}; use fp16 or int8_ptq.")
    program = _onnx_program(module, input_size, onnx_options or {})
    with tempfile.TemporaryDirectory() as folder:
        program.save(Path(folder, "model.onnx"), external_data=False)
        model = ov.convert_model(Path(folder, "model.onnx"), **ov_options or {})
    card = module.card
    if compression not in (None, "fp16"):
        from anomalib_tiae.deploy.quantise import quantise

        model, card = quantise(model, _backbone_nodes(program), module, datamodule)
    model.set_rt_info(json.dumps(card.to_builtins()), CARD_KEY)
    with _whole_or_not_at_all(path) as scratch:
        ov.save_model(model, scratch, compress_to_fp16=compression == "fp16")
    return path


def _onnx_program(module: Any, input_size: tuple[int, int] | None, options: dict[str, Any]) -> Any:
    deployed = Deployed(module)
    axes = (0,) if input_size else (0, 2, 3)
    example = torch.zeros(2, 3, *(input_size or (2 * deployed.model.size[0] + 5, 2 * deployed.model.size[1] + 9)))
    names = {0: "batch_size", 2: "height", 3: "width"}
    defaults: dict[str, Any] = {
        "input_names": ["input"],
        "output_names": OUTPUT_NAMES,
        "dynamic_shapes": ({axis: names[axis] for axis in axes},),
        "opset_version": 18,
        "verbose": False,
    }
    with quietly(logging.WARNING):  # the exporter reports every optimisation that it skips
        return torch.onnx.export(deployed, (example,), **defaults | options)


def _backbone_nodes(program: Any) -> set[str]:
    """The names of the operations inside the timm networks, and of their outputs."""
    inside: set[Any] = set()
    for node in reversed(program.model.graph):
        if scope := node.metadata_props.get("namespace"):
            is_inside = ".backbones." in scope and ".network" in scope
        else:  # the exporter has fused it, as it does a convolution with its batch norm, and the scope is lost
            is_inside = not inside.isdisjoint(node.successors())
        if is_inside:
            inside.add(node)
    return {name for node in inside for name in (node.name, *(output.name for output in node.outputs))}
