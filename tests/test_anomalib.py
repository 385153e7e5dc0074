"""The plugin as anomalib's users meet it: in a new process, with no import of their own."""

import os
import re

import pytest
from anomalib.cli import AnomalibCLI
from anomalib.models import get_model, list_models
from helpers import ROOT, SMALL_TIAE, run, score

from anomalib_tiae import Glo, Tiae
from anomalib_tiae.data.synthetic import draw_part
from anomalib_tiae.jobs.configuration import configure
from anomalib_tiae.report.heat_map import write_png


def test_python_starts_without_loading_more_than_the_hook():
    loaded = run("python", "-c", "import sys; print(*sys.modules)").split()
    ours = {name for name in loaded if name.startswith(("anomalib", "torch", "numpy"))}
    assert ours == {"anomalib_tiae", "anomalib_tiae._hook"}


def test_get_model_and_list_models():
    assert {"tiae", "glo", "patchcore"} <= list_models()
    assert type(get_model("tiae")) is Tiae and type(get_model("glo")) is Glo
    for path in ("Tiae", "tiae", "anomalib_tiae.Tiae"):
        assert get_model({"class_path": path, "init_args": {"seed": 7}}).settings.seed == 7


def test_train_export_and_predict_from_the_command_line(mvtec, tmp_path):
    data = ["--data", "anomalib.data.MVTecAD", "--data.root", mvtec, "--data.category", "flange"]
    small = [f"--model.{key}={value}" for key, value in SMALL_TIAE.items()]
    assert re.search(r"image_AUROC\W+1\.0", run("anomalib", "train", "--model", "tiae", *small, *data))
    (checkpoint,) = (tmp_path / "results").rglob("model.ckpt")

    offline = {"env": os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "no-weights")}}
    stored = ["--model", "tiae", "--ckpt_path", checkpoint]
    run("anomalib", "export", *stored, "--export_type", "openvino", "--export_root", "out", **offline)
    write_png(tmp_path / "part.png", draw_part(500, "chip"))
    AnomalibCLI(list(map(str, ["predict", *stored, "--data", "part.png", "--default_root_dir", "drawn"])))
    assert len(list((tmp_path / "drawn").rglob("part-*.png"))) == 1

    example = re.search(r"```python\n(import cv2.*?)```", (ROOT / "docs/deploying.md").read_text(), re.DOTALL)[1]
    assert len(example.splitlines()) <= 10
    example = example.replace("out/model.xml", "out/weights/openvino/model.xml")
    verdict, found = run("python", "-c", f"import sys; sys.modules['torch'] = None\n{example}").split()
    assert verdict == "reject"
    expected = score(Tiae.load_from_checkpoint(checkpoint).eval(), tmp_path / "part.png")
    assert float(found) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("config", sorted((ROOT / "configs").iterdir()), ids=lambda path: path.name)
def test_each_config_means_the_same_to_both_commands(config, clean):
    words = ["fit", "--config", config, "--data", "anomalib_tiae.UnsortedFolder", "--data.root", clean]
    model = AnomalibCLI(list(map(str, words)), run=False).model
    assert model.name.lower() == config.stem.split("_")[0]
    assert configure(None, config, [])[0].settings == model.settings
