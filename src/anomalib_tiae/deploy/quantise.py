"""INT8 that keeps the verdicts: quantise the backbone, set the threshold again, and compare with the float model."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov

from anomalib_tiae.calibration import Calibration, to_score
from anomalib_tiae.data.reader import read_pixels
from anomalib_tiae.deploy.card import ModelCard
from anomalib_tiae.deploy.openvino_runtime import compile_model
from anomalib_tiae.errors import InputError
from anomalib_tiae.quiet import quietly
from anomalib_tiae.threads import map_ahead

MOST_CHANGED_VERDICTS = 0.05
_ALWAYS_TOLERATED = 2  # in a small folder, two pictures near a threshold may swap places
_PICTURES_FOR_RANGES = 32
_THRESHOLD_NAME = "post_processor.threshold"


def quantise(model: ov.Model, backbone_nodes: set[str], module: Any, datamodule: Any) -> tuple[ov.Model, ModelCard]:
    card, record = module.card, module.record
    if not backbone_nodes:
        raise InputError("INT8 quantises the backbone, and this model has none. Export it as it is.")
    if card.calibration.labelled_threshold:
        raise InputError("INT8 needs a new threshold, and this one came from validation labels. Export it as it is.")
    if len(record.calibrating) < 2:
        raise InputError("INT8 sets its threshold on pictures that are not confirmed, and there are too few.")
    files = _locate([*record.learned, *record.calibrating], datamodule)
    shape = model.input(0).get_partial_shape()

    def load(path: str) -> np.ndarray:
        picture = card.white_levels.to_unit_rgb(read_pixels(files[path]))[None]
        if not shape.compatible(ov.PartialShape(picture.shape)):
            raise InputError("INT8 runs the training pictures through the export, so leave input_size unset.")
        return picture

    step = 1 + len(record.learned) // _PICTURES_FOR_RANGES
    quantised = _quantise_backbone(model, backbone_nodes, record.learned[::step], load)
    run = compile_model(quantised)
    scores = np.array([run(picture)["pred_score"].item() for picture in map_ahead(load, record.calibrating)])
    errors = card.calibration.threshold * scores / np.maximum(1 - scores, 1e-12)
    calibration = Calibration.from_errors(errors, module.settings.most_bad)
    calibration = calibration.with_rates(card.calibration.false_alarm_rate, card.calibration.review_rate)

    float_scores = module.training_scores
    check_verdicts(
        [card.calibration.verdict(float_scores[path]) for path in record.calibrating],
        [calibration.verdict(score) for score in to_score(errors, calibration.threshold)],
    )
    _set_threshold(quantised, calibration.threshold)
    return quantised, replace(card, calibration=calibration)


def check_verdicts(in_float: list[str], in_int8: list[str]) -> None:
    pairs = list(zip(in_float, in_int8, strict=True))
    now_passing, changed = pairs.count(("reject", "pass")), sum(before != after for before, after in pairs)
    if now_passing or changed > max(_ALWAYS_TOLERATED, MOST_CHANGED_VERDICTS * len(pairs)):
        raise InputError(
            f"INT8 changes {changed} of {len(pairs)} verdicts (limit: {MOST_CHANGED_VERDICTS:.0%}), {now_passing} of "
            "them from reject to pass (limit: none). Export without INT8."
        )


def _quantise_backbone(model: ov.Model, backbone_nodes: set[str], paths: list[str], load: Any) -> ov.Model:
    """The restorer stays in float: it works on small differences between large values, which eight bits would drown."""
    with quietly(logging.WARNING):
        import nncf

        def all_but(chosen: Callable[[ov.Node], bool]) -> Any:
            others = [
                op.get_friendly_name()
                for op in model.get_ops()
                if op.get_type_name() != "Constant"
                and not (op.get_friendly_name().partition("/")[0] in backbone_nodes and chosen(op))  # a/b is part of a
            ]
            return nncf.IgnoredScope(names=others, validate=False)

        # A transformer's activations have outliers that ruin a fixed range. Given weights in eight bits, OpenVINO
        # picks ranges as it runs.
        for_weights = all_but(lambda op: op.get_type_name() == "MatMul")
        model = nncf.quantize(
            model,
            nncf.Dataset(paths, load),
            subset_size=len(paths),
            preset=nncf.QuantizationPreset.MIXED,
            ignored_scope=all_but(_is_inner_convolution),
        )
        return nncf.compress_weights(model, ignored_scope=for_weights)


def _is_inner_convolution(op: ov.Node) -> bool:
    """The first one sees the picture, whose faintest differences matter."""
    return "Convolution" in op.get_type_name() and op.input(0).get_partial_shape()[1] != 3


def _set_threshold(model: ov.Model, threshold: float) -> None:
    (old,) = (op for op in model.get_ops() if op.get_friendly_name() == _THRESHOLD_NAME)
    ov.utils.replace_node(old, ov.opset13.constant(np.array([threshold], np.float32), name=_THRESHOLD_NAME))


def _locate(paths: list[str], datamodule: Any) -> dict[str, Path]:
    """Where the training pictures are now: where they were, or under the same names in the datamodule."""
    if all(Path(path).is_file() for path in paths):
        return {path: Path(path) for path in paths}
    moved: list[str] = []
    if datamodule is not None:
        from anomalib_tiae.data.adoption import adopt_dataset

        datamodule.setup("fit")
        moved = getattr(adopt_dataset(datamodule.train_data), "paths", [])
    by_name = {Path(path).name: Path(path) for path in moved}
    if len(by_name) < len(moved) or any(Path(path).name not in by_name for path in paths):
        raise InputError(f"INT8 needs the training pictures, such as {paths[0]}. Put them back, or give --data.")
    return {path: by_name[Path(path).name] for path in paths}
