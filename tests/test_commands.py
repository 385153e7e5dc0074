"""`anomalib-tiae fit` and `inspect`."""

import errno
import shutil
from pathlib import Path

import cv2
import numpy as np
import openvino as ov
import pytest
import torch
from helpers import SMALL_WORDS, read_table, run, type_into

from anomalib_tiae import Inspector, Tiae
from anomalib_tiae.calibration import Calibration
from anomalib_tiae.cli import main
from anomalib_tiae.components.curriculum import Curriculum
from anomalib_tiae.data.synthetic import draw_part, write_parts
from anomalib_tiae.report.heat_map import write_png


def fit(folder, out, *words):
    return main(["fit", str(folder), "--out", str(out), *SMALL_WORDS, *map(str, words)])


def inspect(model, path, out, *words):
    return main(["inspect", str(model), str(path), "--out", str(out), *words])


def contents(folder):
    return {path: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_fit_ranks_every_picture_and_boxes_the_defects(fitted):
    assert {path.name for path in fitted.iterdir()} == {
        "scores.csv",
        "report.html",
        "model.ckpt",
        "model.xml",
        "model.bin",
    }
    rows = list(read_table(fitted).values())
    assert len(rows) == 63 and rows == sorted(rows, key=lambda row: -float(row["score"]))
    for row in rows[:3]:
        seed, defect = row["path"].removesuffix(".png").split("_")
        y, x = np.argwhere(draw_part(int(seed), defect) != draw_part(int(seed))).mean(0)
        left, top, width, height = (int(row[f"box_{side}"]) for side in ("x", "y", "width", "height"))
        assert left < x < left + width and top < y < top + height and 0 < int(row["area"]) <= width * height
        assert (row["verdict"], row["training"], row["confirmed"]) == ("reject", "set aside", "")
    assert (rows[-1]["verdict"], rows[-1]["box_x"], rows[-1]["area"]) == ("pass", "", "0")


@pytest.mark.parametrize("model", ["tiae", "glo"])
def test_fit_works_from_ten_pictures_and_reports_broken_ones(model, tmp_path, capsys):
    write_parts(tmp_path / "parts", good=10, bad=0)
    (tmp_path / "parts/broken.png").write_text("not a picture")
    write_png(tmp_path / "parts/black.png", np.zeros((256, 256), np.uint8))
    assert main(["fit", "parts", "--out", "parts/out", "--model", model, "preset=fast", "image_size=64"]) == 0
    rows = read_table(tmp_path / "parts/out")
    assert len(rows) == 12 and rows["broken.png"]["verdict"] == "error"
    assert (rows["black.png"]["verdict"], rows["black.png"]["reason"]) == ("reject", "the frame is blank")
    printed = capsys.readouterr().out
    assert "of 12 pictures are suspect" in printed and "support a false alarm rate of" in printed


def test_pictures_beyond_the_cache_are_scored_too(unsorted, tmp_path, monkeypatch):
    monkeypatch.setattr("anomalib_tiae.components.training_set._CACHE_BYTES", 1)
    assert fit(unsorted, tmp_path) == 0
    rows = read_table(tmp_path)
    assert len(rows) == 63 and sum(row["training"] == "not learned" for row in rows.values()) == 63 - 16
    assert set(list(rows)[:3]) == {"060_scratch.png", "061_stain.png", "062_chip.png"}


def test_corrections_are_used_after_a_move_and_never_overwritten(fitted, unsorted, tmp_path):
    out, moved = shutil.copytree(fitted, tmp_path / "out"), shutil.copytree(unsorted, tmp_path / "moved")
    type_into(out, {"061_stain.png": "Good", "005_good.png": "bad", "006_good.png": "good"})
    typed = (out / "scores.csv").read_bytes()
    (moved / "006_good.png").unlink()
    assert fit(moved, out, "--confirmed", out / "scores.csv") == 0
    rows = read_table(out)
    assert (rows["061_stain.png"]["confirmed"], rows["061_stain.png"]["training"]) == ("good", "learned")
    assert (rows["005_good.png"]["confirmed"], rows["005_good.png"]["training"]) == ("bad", "not learned")
    assert (out / "scores-edited-1.csv").read_bytes() == typed

    assert "1 pictures that are confirmed bad still pass" in (out / "report.html").read_text()

    write_png(moved / "061_stain.png", draw_part(999, "chip"))  # another part under the same name
    assert inspect(out / "model.xml", moved, out) == 2
    (elsewhere := tmp_path / "elsewhere").mkdir()
    shutil.copy(out / "scores.csv", elsewhere)
    inspect(out / "model.xml", moved, elsewhere)
    carried = {name: row["confirmed"] for name, row in read_table(elsewhere).items() if row["confirmed"]}
    assert carried == {"005_good.png": "bad"}


def test_what_is_typed_during_a_run_wins(fitted, unsorted, tmp_path, monkeypatch):
    out = shutil.copytree(fitted, tmp_path / "out")
    type_into(out, {"061_stain.png": "good", "005_good.png": "bad"})
    retype = {"061_stain.png": "bad", "005_good.png": ""}
    monkeypatch.setattr("anomalib_tiae.jobs.fit.export_openvino", lambda *_, **__: type_into(out, retype))
    assert fit(unsorted, out, "--confirmed", out / "scores.csv") == 0
    assert {name: read_table(out)[name]["confirmed"] for name in retype} == retype


def test_a_table_is_kept_only_if_it_was_edited_and_a_locked_file_changes_nothing(fitted, clean, tmp_path, monkeypatch):
    out = tmp_path / "out"
    for _ in range(2):
        inspect(fitted / "model.xml", clean, out)
    assert not list(out.glob("*edited*"))
    before, move = contents(out), Path.replace

    def refuse_the_table(source, target):
        if source == out / "scores.csv":
            raise PermissionError(errno.EACCES, "in use", str(source))
        return move(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", refuse_the_table)
        assert inspect(fitted / "model.xml", clean / "000_good.png", out) == 2
    assert contents(out) == before
    noted = before[out / "scores.csv"].replace(b",pass,,,", b",pass,,ask the night shift,", 1)
    (out / "scores.csv").write_bytes(noted)
    inspect(fitted / "model.xml", clean, out)
    assert (out / "scores-edited-1.csv").read_bytes() == noted


def test_a_failed_fit_leaves_the_old_results_and_then_resumes(fitted, unsorted, tmp_path, monkeypatch, capsys):
    out = shutil.copytree(fitted, tmp_path / "out")
    before, begin_epoch = contents(out), Curriculum.begin_epoch

    def fill_the_disk(self, progress):
        if progress == 1:
            raise OSError(errno.ENOSPC, "No space left on device")
        begin_epoch(self, progress)

    with monkeypatch.context() as patch:
        patch.setattr(Curriculum, "begin_epoch", fill_the_disk)
        assert fit(unsorted, out) == 2
    assert "No space left" in capsys.readouterr().err and contents(out) == before
    assert fit(unsorted, out) == 0
    assert "Resuming" in capsys.readouterr().out
    assert read_table(out) == read_table(fitted)


def is_kernel(constant):
    return list(constant.shape)[2:] == [3, 3]


def test_int8_keeps_the_verdicts_with_a_threshold_of_its_own(unsorted, tmp_path, monkeypatch):
    monkeypatch.setattr("anomalib_tiae.deploy.quantise.MOST_CHANGED_VERDICTS", 0.1)  # 63 pictures are few
    assert fit(unsorted, tmp_path, "--int8") == 0
    quantised, exact = Inspector(tmp_path / "model.xml"), Inspector(tmp_path / "model.ckpt")
    assert "FakeQuantize" in (tmp_path / "model.xml").read_text()
    operations = ov.Core().read_model(tmp_path / "model.xml").get_ops()
    weights = [op.get_element_type() for op in operations if op.get_type_name() == "Constant" and is_kernel(op)]
    assert len(weights) > 10 and set(weights) == {ov.Type.i8}
    assert quantised.calibration.threshold != exact.calibration.threshold
    # The graph's threshold and the stored quantiles must be those of the quantised model's own errors.
    scores = np.array(
        [quantised(file).score for file in Tiae.load_from_checkpoint(tmp_path / "model.ckpt").record.calibrating]
    )
    again = Calibration.from_errors(scores / (1 - scores), 0.5)
    assert again.threshold == pytest.approx(1, abs=1e-4)
    assert quantised(draw_part(500, "scratch")).verdict == "reject"


@pytest.mark.parametrize("model", ["model.xml", "model.ckpt"])
def test_inspect_exit_status_overlays_and_masks(model, fitted, tmp_path):
    parts, out = tmp_path / "parts", tmp_path / "parts/out"
    best = list(read_table(fitted))[-1]
    write_png(parts / "a/part.png", draw_part(int(best[:3])))
    assert inspect(fitted / model, parts, out) == 0
    write_png(parts / "b/part.png", draw_part(500, "chip")[:240])
    assert inspect(fitted / model, parts, out, "--overlays", "--masks") == 1
    mask = cv2.imread(out / "masks/b/part.png.png", 0)
    assert mask.shape == (240, 256) and np.count_nonzero(mask) == int(read_table(out)["b/part.png"]["area"])
    assert not cv2.imread(out / "masks/a/part.png.png").any()
    assert (cv2.imread(out / "overlays/b/part.png.png")[mask > 0, 2] > 160).all()
    (parts / "=1+1.png").write_bytes(b"")
    assert inspect(fitted / model, parts, out) == 3
    assert list(read_table(out)) == ["b/part.png", "a/part.png", "=1+1.png"]


def test_inspect_takes_another_rate_and_notices_a_change_of_lighting(fitted, unsorted, tmp_path, capsys):
    inspect(fitted / "model.xml", unsorted, tmp_path, "--false-alarm-rate", "0.25", "--review-rate", "0")
    verdicts = [row["verdict"] for row in read_table(tmp_path).values()]
    threshold = Inspector(fitted / "model.xml").calibration.score_exceeded_by(0.25)
    assert verdicts.count("reject") == sum(float(row["score"]) > threshold for row in read_table(fitted).values())
    assert verdicts.count("reject") == pytest.approx(3 + 0.25 * 60, abs=4) and "review" not in verdicts
    assert "shifted" not in capsys.readouterr().out
    for seed in range(12):
        write_png(tmp_path / f"dim/{seed}.png", draw_part(500 + seed) // 2)
    inspect(fitted / "model.xml", tmp_path / "dim", tmp_path)
    assert "shifted up" in capsys.readouterr().out and "shifted up" in (tmp_path / "report.html").read_text()


def test_inspect_does_not_write_into_a_users_own_masks(fitted, clean, tmp_path):
    write_png(tmp_path / "masks/mine.png", draw_part(0))
    assert inspect(fitted / "model.xml", clean, tmp_path, "--masks") == 2
    assert inspect(fitted / "model.xml", clean, tmp_path) in (0, 1)
    assert (tmp_path / "masks/mine.png").exists()


def test_inspect_with_an_export_needs_neither_torch_nor_anomalib(fitted, unsorted):
    script = (
        "import sys; sys.modules.update(torch=None, anomalib=None, lightning=None, omegaconf=None)\n"
        "from anomalib_tiae.cli import main; print('status', main(sys.argv[1:]))"
    )
    assert "status 1" in run("python", "-c", script, "inspect", fitted / "model.xml", unsorted, "--out", "out")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit empty", "No files to read"),
        ("fit nine", "holds 9 pictures; at least 10"),
        ("fit missing", "is not a folder"),
        ("fit {clean} contamnation=0", "did you mean contamination?"),
        ("fit {clean} epochs=many", "epochs is 'many'"),
        ("fit {clean} fast", "write KEY=VALUE"),
        ("fit {clean} backbone=resnot", "use a name from timm"),
        ("fit {clean} preset=fast transformations=[turn90]", "use restorer=unet"),
        ("fit {clean} threshold_from=validation", "no validation"),
        ("fit {clean} region_mask=missing.png", "region_mask missing.png"),
        ("fit {clean} --config missing.yaml", "missing.yaml cannot be read"),
        ("inspect missing.xml {clean}", "no model file"),
        ("inspect text.xml {clean}", "not an OpenVINO model"),
        ("inspect text.ckpt {clean}", "is damaged"),
        ("inspect foreign.ckpt {clean}", "not made by anomalib-tiae"),
        ("inspect newer.ckpt {clean}", "format version 99"),
        ("inspect {fitted}/model.xml {clean} --false-alarm-rate 5", "false_alarm_rate is 5"),
        ("inspect {fitted}/model.xml {clean} --device abacus", "cannot run the model on abacus"),
    ],
)
def test_bad_input_gives_one_clear_line(words, message, clean, fitted, tmp_path, capsys):
    (tmp_path / "empty").mkdir()
    write_parts(tmp_path / "nine", good=9, bad=0)
    for name in ("text.xml", "text.ckpt"):
        (tmp_path / name).write_text("text")
    torch.save({"state_dict": {}}, tmp_path / "foreign.ckpt")
    torch.save({"anomalib_tiae": {"format_version": 99}}, tmp_path / "newer.ckpt")
    assert main([*words.format(clean=clean, fitted=fitted).split(), "--out", "out"]) == 2
    (line,) = capsys.readouterr().err.strip().splitlines()
    assert message in line


def test_the_demo_finds_its_defects_with_the_default_model(tmp_path):
    assert main(["demo"]) == 0
    for job, defects in (("fit", 12), ("inspect", 4)):
        rows = read_table(tmp_path / "tiae-demo" / job)
        assert not any("good" in name for name in list(rows)[:defects])
        assert all(row["verdict"] != "pass" for name, row in rows.items() if "good" not in name)
        assert sum(row["verdict"] == "reject" for row in rows.values()) <= defects + 2
    model = Tiae.load_from_checkpoint(tmp_path / "tiae-demo/fit/model.ckpt")
    assert [len(memory.exemplars) for memory in model.model.restorers] == [8192] * 3
