"""The manual's commands and programs run as they are printed, on small synthetic inputs with a small model."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
from anomalib.cli import AnomalibCLI
from helpers import ROOT, SMALL_TIAE, write_idx_set
from safetensors.torch import save_file

from anomalib_tiae import settings
from anomalib_tiae.cli import OK, SUSPECTS, main
from anomalib_tiae.data.synthetic import draw_part, write_parts
from anomalib_tiae.report.heat_map import write_png

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [block for page in PAGES for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


# Installing and benchmarking take too long, and a line with brackets is a synopsis.
LINES = [line for block in blocks("sh") for line in block.replace("\\\n", "").splitlines()]
COMMANDS = [line.split("#")[0].strip() for line in LINES if line.startswith("anomalib") and "[--" not in line]


@pytest.fixture(autouse=True)
def _what_the_manual_names(fitted, mvtec, tmp_path, monkeypatch):
    def small(model, arguments):
        on_pixels = arguments.get("backbone") is None
        brief = {"epochs": 1, "least_steps": 2} | ({"width": 4} if on_pixels else SMALL_TIAE)
        return settings.resolve_settings(model, dict(arguments) | brief)

    monkeypatch.setattr("anomalib_tiae.components.stored_model.resolve_settings", small)
    for name in ("parts", "FOLDER"):
        write_parts(tmp_path / name, good=10, bad=0)
    write_parts(tmp_path / "new_parts", good=1, bad=1, first_seed=500)
    write_png(tmp_path / "part.png", draw_part(500, "chip"))
    shutil.copytree(fitted, "out")
    shutil.copy(fitted / "model.ckpt", ".")
    shutil.copytree(mvtec / "flange", "datasets/MVTecAD/bottle")
    shutil.copytree(ROOT / "configs", "configs")
    Path("DIR").mkdir()
    Path("DIR/scores.csv").write_text("path,confirmed\n000_good.png,good\n")
    save_file(timm.create_model("resnet18").state_dict(), "model.safetensors")
    pictures, classes = np.random.default_rng(0).integers(0, 255, (40, 28, 28), "u1"), np.arange(40) % 2
    np.savez("mnist.npz", x_train=pictures[:30], y_train=classes[:30], x_test=pictures[30:], y_test=classes[30:])
    write_idx_set(tmp_path / "datasets/FashionMNIST", pictures[:20], classes[:20])  # so that nothing is downloaded


def test_the_manual_has_commands():
    assert len(COMMANDS) >= 10


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_succeeds_and_writes_something(command, tmp_path):
    before = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")}
    program, *words = shlex.split(command)
    if program == "anomalib":
        AnomalibCLI(words)
    else:
        assert main(words) == (SUSPECTS if words[0] == "inspect" else OK)
    assert any(file.is_file() and before.get(file) != file.stat().st_mtime_ns for file in tmp_path.rglob("*"))


@pytest.mark.parametrize("program", [block for block in blocks("python") if "print(" in block], ids=lambda p: p[:40])
def test_a_program_prints_its_result(program, capsys):
    exec(program, {})
    assert re.search(r"^(reject 0\.[5-9]|\[.*\]$)", capsys.readouterr().out, re.MULTILINE)
