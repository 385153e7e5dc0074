"""`anomalib-tiae inspect`."""

import os
from collections import Counter
from pathlib import Path

import numpy as np

from anomalib_tiae.data.files import absolute, find_files
from anomalib_tiae.data.reader import read_pixels
from anomalib_tiae.deploy.inspector import Inspector
from anomalib_tiae.deploy.result import Result
from anomalib_tiae.errors import InputError
from anomalib_tiae.jobs.findings import Findings
from anomalib_tiae.jobs.results_folder import TABLE, ResultsFolder
from anomalib_tiae.report.confirmations import read_entries, still_valid
from anomalib_tiae.report.heat_map import displayable, overlay, write_png


def inspect(inspector: Inspector, paths: list[Path], out: Path, overlays: bool, masks: bool) -> Counter[str]:
    """Returns how many pictures got each verdict."""
    results = ResultsFolder(out, "inspect")
    found, root = find_files(paths), _common_folder(paths)
    files = {file.relative_to(root).as_posix(): file for file in found}
    _protect_corrections(out, files)
    results.begin(["overlays"] * overlays + ["masks"] * masks)

    def judge(name: str) -> tuple[Result, str]:
        try:
            pixels = read_pixels(files[name])
        except InputError as error:
            return Result("error", str(error)), ""
        result = inspector.inspect(pixels)
        # The suffix is added rather than replaced, so that part.jpg and part.png stay apart.
        if overlays and result.anomaly_map is not None:
            picture = displayable(pixels, inspector.card.white_levels)
            drawn = overlay(picture, result.anomaly_map, inspector.calibration)
            write_png(results.draft / "overlays" / f"{name}.png", drawn)
        if masks and result.mask is not None:
            write_png(results.draft / "masks" / f"{name}.png", result.mask * np.uint8(255))
        return result, ""

    findings = Findings(files, results)
    findings.collect(judge)
    scores = np.array([row.score for row in findings.rows if row.verdict != "error"])
    title = f"Inspection of {root.name}"
    findings.publish(title, inspector.card, inspector.calibration, [inspector.calibration.shift_notice(scores)])
    return findings.counts


def _protect_corrections(out: Path, files: dict[str, Path]) -> None:
    """The next `fit` reads its confirmations from this table, and would silently go without those that were dropped."""
    table = out / TABLE
    is_fits_table = table.exists() and (out / "model.ckpt").exists()
    if is_fits_table and len(read_entries(table)) > len(still_valid(table, files, True)):
        raise InputError(f"{table} holds confirmations for the training pictures; choose another --out.")


def _common_folder(paths: list[Path]) -> Path:
    folders = [path if path.is_dir() else path.parent for path in map(absolute, paths)]
    if len({folder.anchor for folder in folders}) > 1:
        raise InputError("The paths lie on different drives; inspect one drive at a time.")
    return Path(os.path.commonpath(folders))
