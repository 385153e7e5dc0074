"""Learning from folders with bad pictures, copies, corrections and a region mask."""

import shutil

import numpy as np
import pytest
from helpers import as_batch, names, noisy, score, train

from anomalib_tiae import InputError, Inspector, Tiae, UnsortedFolder
from anomalib_tiae.data.reader import read_pixels
from anomalib_tiae.data.synthetic import draw_part, write_parts
from anomalib_tiae.report.heat_map import write_png

BAD = {"060_scratch.png", "061_stain.png", "062_chip.png"}


@pytest.mark.parametrize("variant", ["tiae-features", "glo-features"])
def test_bad_pictures_are_set_aside_and_rank_first(variant, unsorted, tmp_path):
    model, engine = train(unsorted, tmp_path, variant)
    scores = model.training_scores
    assert names(sorted(scores, key=scores.get)[-3:]) == BAD
    record = type(model).load_from_checkpoint(engine.best_model_path).record
    assert not names(record.learned) & BAD and len(names(record.set_aside) - BAD) <= 3
    assert "062_chip.png" in names(record.set_aside)


def test_pacing_keeps_a_frequent_defect_from_being_learned(tmp_path):
    write_parts(tmp_path / "parts", good=48, bad=0)
    for seed in range(48, 60):
        write_png(tmp_path / f"parts/{seed}_chip.png", draw_part(seed, "chip"))

    def chips_rejected(**arguments):
        model, _ = train(tmp_path / "parts", tmp_path, **arguments)
        return sum(score(model, draw_part(seed, "chip")) > 0.5 for seed in range(500, 520))

    assert chips_rejected() == 20
    assert chips_rejected(contamination=0) <= 5


def test_contamination_is_an_upper_bound(unsorted, tmp_path):
    assert len(train(unsorted, tmp_path, contamination=0.02)[0].record.set_aside) == 1
    assert not train(unsorted, tmp_path, contamination=0)[0].record.set_aside


@pytest.mark.parametrize(("contamination", "frames"), [("auto", 5), (0, 5), ("auto", 45)])
def test_a_bad_picture_saved_many_times_does_not_vouch_for_itself(contamination, frames, clean, tmp_path):
    folder = shutil.copytree(clean, tmp_path / "parts")
    for frame in range(frames):
        write_png(folder / f"stopped_{frame}.png", noisy(draw_part(77, "stain"), frame))
    model, _ = train(folder, tmp_path, contamination=contamination)
    scores = model.training_scores
    assert all("stopped" in name for name in names(sorted(scores, key=scores.get)[-frames:]))
    assert model.calibration.verdict(score(model, noisy(draw_part(77, "stain"), 99))) != "pass"


@pytest.mark.parametrize("variant", ["tiae-features", "glo-features"])
def test_copies_of_good_pictures_do_not_lower_the_threshold(variant, clean, tmp_path):
    folder = shutil.copytree(clean, tmp_path / "parts")
    for file in clean.iterdir():
        shutil.copy(file, folder / f"copy_{file.name}")
        write_png(folder / f"again_{file.name}", noisy(read_pixels(file), 0))
    (plain, _), (copied, _) = train(clean, tmp_path, variant), train(folder, tmp_path, variant)
    assert copied.calibration.picture_count == pytest.approx(plain.calibration.picture_count, abs=2)
    usual = [np.median([score(model, draw_part(seed)) for seed in range(500, 520)]) for model in (plain, copied)]
    assert usual[1] < min(usual[0] + 0.02, 0.5)


def test_a_training_picture_scores_later_as_it_did_in_training(unsorted, tmp_path):
    model, _ = train(unsorted, tmp_path)
    for file in sorted(unsorted.iterdir())[::10]:
        assert score(model, file) == pytest.approx(model.training_scores[str(file)], abs=0.003)


def test_confirmed_good_is_always_learned_and_confirmed_bad_never(unsorted, tmp_path):
    (tmp_path / "typed.csv").write_text("path,confirmed\n061_stain.png,good\n005_good.png,bad\n")
    model, _ = train(UnsortedFolder(unsorted, tmp_path / "typed.csv"), tmp_path)
    owners = {owner for memory in model.model.restorers for owner in memory.owners.tolist()}
    assert 61 in owners and 5 not in owners
    assert "061_stain.png" in names(model.record.learned)
    assert model.calibration.verdict(score(model, unsorted / "061_stain.png")) == "pass"


def test_a_region_mask_hides_fixtures_and_is_stored(clean, tmp_path):
    region = np.full((64, 64), 255, np.uint8)
    region[:, :16] = 0
    write_png(tmp_path / "region.png", region)
    model, engine = train(clean, tmp_path, region_mask=str(tmp_path / "region.png"))
    (tmp_path / "region.png").unlink()
    good, outside, inside = (draw_part(500) for _ in range(3))
    outside[100:140, 5:50] = inside[100:140, 70:115] = 255
    for stored in (engine.best_model_path, engine.export(model, "openvino")):
        inspector = Inspector(stored)
        assert inspector(outside).score == pytest.approx(inspector(good).score, abs=1e-4)
        assert inspector(inside).verdict == "reject" and not inspector(inside).anomaly_map[:, :62].any()
        assert inspector(np.zeros_like(good)).reason == "the frame is blank"
    assert not Tiae.load_from_checkpoint(engine.best_model_path)(as_batch(inside)).pred_mask[..., :62].any()


def test_parts_that_differ_only_by_noise_are_not_taken_for_copies(tmp_path):
    for frame in range(40):
        write_png(tmp_path / f"parts/{frame}.png", noisy(draw_part(0, "chip" if frame == 0 else None), frame))
    model, _ = train(tmp_path / "parts", tmp_path)
    assert model.calibration.picture_count == pytest.approx(39, abs=1)
    assert score(model, noisy(draw_part(0, "stain"), 99)) > 0.5


def test_a_folder_of_copies_is_refused(tmp_path):
    for frame in range(12):
        write_png(tmp_path / f"parts/{frame}.png", draw_part(0))
    with pytest.raises(InputError, match="Only 1 of the 12"):
        train(tmp_path / "parts", tmp_path)
