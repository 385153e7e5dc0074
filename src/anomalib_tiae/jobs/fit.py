"""`anomalib-tiae fit`."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from anomalib.callbacks import ModelCheckpoint
from anomalib.data import InferenceBatch
from anomalib.engine import Engine
from lightning.pytorch.callbacks import TQDMProgressBar

from anomalib_tiae.components.detector import UNJUDGED
from anomalib_tiae.data.reader import header_size, read_pixels
from anomalib_tiae.data.unsorted import UnsortedFolder
from anomalib_tiae.deploy.export import export_openvino
from anomalib_tiae.deploy.inspector import Inspector
from anomalib_tiae.deploy.result import Result
from anomalib_tiae.errors import InputError
from anomalib_tiae.jobs.configuration import configure
from anomalib_tiae.jobs.findings import Findings
from anomalib_tiae.jobs.results_folder import TABLE, ResultsFolder
from anomalib_tiae.quiet import quietly
from anomalib_tiae.report.confirmations import still_valid

_LEFT_OUT = "Each score is the one that the picture gets without having been learned: it and its copies were left out."
_RESCALED = (
    "Each score estimates the one that the picture gets without having been learned: some pictures were held out of "
    "training, and the scores of the others were raised to their level."
)


def fit(
    folder: Path,
    out: Path,
    model_name: str | None = None,
    config: Path | None = None,
    overrides: list[str] | None = None,
    confirmed: Path | None = None,
    int8: bool = False,
) -> None:
    results = ResultsFolder(out, "fit")
    model, trainer_flags = configure(model_name, config, overrides or [])
    if int8 and not model.settings.backbone:
        raise InputError("--int8 quantises the backbone, and this model has none.")
    for flag, needed in (("devices", 1), ("enable_checkpointing", True)):
        if trainer_flags.setdefault(flag, needed) != needed:
            raise InputError(f"fit needs trainer.{flag} to be {needed}; for other values use `anomalib fit`.")
    data = UnsortedFolder(folder, confirmed)
    files, in_old_table = data.files, still_valid(out / TABLE, data.files, strict=confirmed is None)
    newly_confirmed = dict(data.confirmed.items() - in_old_table.items())
    data.confirmed = in_old_table | data.confirmed
    if data.confirmed:
        print(f"Using {len(data.confirmed)} confirmed pictures.")
    results.begin([])

    _train(model, data, trainer_flags, results)
    print("Exporting to OpenVINO.")
    exported = export_openvino(model, results.draft / "model.xml", compression="int8" if int8 else None)
    findings = Findings(files, results)
    findings.collect(_judge(model, files, Inspector(exported) if len(model.record.paths) < len(files) else None))
    method = _LEFT_OUT if model.model.can_leave_out else _RESCALED
    findings.publish(f"Suspects in {data.root.name}", model.card, model.calibration, [], newly_confirmed, method)
    print(f"Model: {out / 'model.xml'} and {out / 'model.ckpt'}")


def _train(model: Any, data: UnsortedFolder, trainer_flags: dict[str, Any], results: ResultsFolder) -> None:
    # A killed run is resumed only if it had the same settings, files and confirmations.
    inputs = [*data.files.values(), model.settings.region_mask, *(model.settings.backbone_weights or [])]
    stamps = [(str(file), Path(file).stat().st_mtime_ns) for file in inputs if file and Path(file).exists()]
    identity = ascii((model.name, model.settings, trainer_flags, stamps, sorted(data.confirmed.items())))
    progress = results.scratch / f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}.ckpt"
    if progress.exists():
        print("Resuming the run that was interrupted.")
    saver = ModelCheckpoint(progress.parent, progress.stem, enable_version_counter=False, save_on_train_epoch_end=True)

    defaults = {"enable_model_summary": False}
    callbacks = [saver, TQDMProgressBar()] if trainer_flags.get("enable_progress_bar", True) else [saver]
    with quietly(logging.WARNING):  # Lightning's advice is for model authors, and the table lists unreadable files
        engine = Engine(default_root_dir=results.scratch, callbacks=callbacks, **defaults | trainer_flags)
        engine.fit(model, datamodule=data, ckpt_path=progress if progress.exists() else None)
        engine.trainer.save_checkpoint(results.draft / "model.ckpt", weights_only=True)


def _judge(model: Any, files: dict[str, Path], inspector: Inspector | None) -> Callable[[str], tuple[Result, str]]:
    """Training has scored the pictures that it used. The export scores any that did not fit in its cache."""
    record = model.record
    maps = dict(zip(record.paths, model.training_maps, strict=True))
    roles = dict.fromkeys(record.learned, "learned") | dict.fromkeys(record.set_aside, "set aside")

    @torch.no_grad()
    def from_training(file: Path) -> Result:
        error_map = maps[str(file)][None].to(model.device)
        errors = InferenceBatch(model.model.picture_error(error_map), anomaly_map=error_map[:, None])
        try:
            size = header_size(file)
            # Training sees an unreadable file as a blank frame, so read it again to learn which it was.
            if size is None or error_map.max() >= UNJUDGED:
                size = model.white_levels.to_unit_rgb(read_pixels(file)).shape[1:]
        except InputError as error:
            return Result("error", str(error))
        outputs = model.post_processor(errors, size, model.model.region)
        return Result.judge(outputs.pred_score.item(), outputs.anomaly_map[0, 0].cpu().numpy(), model.calibration)

    def judge(name: str) -> tuple[Result, str]:
        file = files[name]
        result = inspector.inspect(file) if inspector and str(file) not in maps else from_training(file)
        return result, roles.get(str(file), "not learned")

    return judge
