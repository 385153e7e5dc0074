from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import openvino as ov
import pytest
from helpers import as_batch, resized, score

from anomalib_tiae import InputError, Inspector, Tiae
from anomalib_tiae.data.synthetic import draw_part
from anomalib_tiae.deploy.openvino_runtime import compile_model
from anomalib_tiae.deploy.quantise import check_verdicts
from anomalib_tiae.report.heat_map import write_png

PART = draw_part(500, "scratch")


@pytest.fixture(scope="module", params=["model.xml", "model.ckpt"])
def inspector(request, fitted):
    return Inspector(fitted / request.param)


def test_a_frame_in_memory_scores_as_its_file_and_is_not_changed(inspector, tmp_path):
    write_png(tmp_path / "part.png", PART)
    expected = inspector.inspect(tmp_path / "part.png")
    assert expected.verdict == "reject"
    rgb = np.dstack([PART] * 3)
    frames = [PART, PART[..., None], rgb, np.dstack([rgb, 0 * PART]), rgb.astype("u2") * 257, np.asfortranarray(PART)]
    for frame in frames:
        frame.setflags(write=False)
        assert inspector.inspect(frame).score == pytest.approx(expected.score, abs=1e-5)


@pytest.mark.parametrize("frame", [np.zeros((3, 9, 9), "u1"), np.zeros((0, 9), "u1"), PART.astype(int), PART * np.nan])
def test_a_frame_that_cannot_be_judged_is_an_error(inspector, frame):
    result = inspector(frame)
    assert result.verdict == "error" and result.reason and np.isnan(result.score)


def test_threads_get_their_own_results(inspector):
    frames = [resized(draw_part(seed), 100 + seed, 200) for seed in range(24)]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(inspector, frames))
    for frame, result in zip(frames, results, strict=True):
        assert np.allclose(result.anomaly_map, inspector(frame).anomaly_map, atol=1e-5)


def test_another_rate_gives_the_scores_of_a_model_trained_with_it(fitted):
    expected = score(Tiae.load_from_checkpoint(fitted / "model.ckpt", false_alarm_rate=0.3).eval(), PART)
    assert Inspector(fitted / "model.xml", false_alarm_rate=0.3, threads=1)(PART).score == pytest.approx(
        expected, abs=1e-3
    )
    assert expected > Inspector(fitted / "model.xml")(PART).score + 0.005


def test_onnx_is_one_file_and_with_an_input_size_takes_any_batch(fitted, tmp_path):
    model = Tiae.load_from_checkpoint(fitted / "model.ckpt").eval()
    path = model.to_onnx(tmp_path, input_size=(700, 500))
    assert list(path.parent.iterdir()) == [path]
    onnx.checker.check_model(path)
    picture, run = resized(PART, 700, 500), compile_model(ov.Core().read_model(path))
    for count in (1, 5):
        found = run(as_batch(picture).repeat(count, 1, 1, 1).numpy())["pred_score"]
        assert found.tolist() == pytest.approx([score(model, picture)] * count, abs=1e-3)


def test_int8_is_refused_when_verdicts_change():
    check_verdicts(["pass"] * 100, ["pass"] * 95 + ["review"] * 5)
    with pytest.raises(InputError, match="changes 6 of 100"):
        check_verdicts(["pass"] * 100, ["pass"] * 94 + ["review"] * 6)
    with pytest.raises(InputError, match="1 of them from reject to pass"):
        check_verdicts(["reject"] + ["pass"] * 99, ["pass"] * 100)
