"""Training through anomalib's engine and datamodules."""

import math
import shutil

import numpy as np
import pytest
import timm
import torch
from anomalib.data import Folder, MVTecAD, PredictDataset
from helpers import ROOT, as_batch, make_engine, make_model, resized, run, score, train
from lightning.pytorch import Callback
from lightning.pytorch.loggers import CSVLogger
from torch.utils.data import DataLoader, SubsetRandomSampler
from torchvision.transforms import v2

from anomalib_tiae import InputError, Inspector, Tiae, UnsortedFolder
from anomalib_tiae.components.backbones import PyramidBackbone
from anomalib_tiae.data.synthetic import draw_part
from anomalib_tiae.report.heat_map import write_png
from anomalib_tiae.tiae.transformations import Transformation

BOTH_MODELS = pytest.mark.parametrize("variant", ["tiae-features", "glo-features"])


class Validations(Callback):
    count = 0

    def on_validation_start(self, trainer, module):
        self.count += 1


def flanges(mvtec, **options):
    return MVTecAD(mvtec, "flange", num_workers=0, **options)


def test_train_reports_anomalibs_metrics_and_does_not_validate(mvtec, tmp_path):
    validations = Validations()
    engine = make_engine(tmp_path, callbacks=[validations])
    (metrics,) = engine.train(make_model(), datamodule=flanges(mvtec))
    assert metrics["image_AUROC"] == 1 and metrics["pixel_AUROC"] > 0.95
    assert (validations.count, engine.trainer.current_epoch) == (0, 3)


def test_trainer_flags_are_respected(mvtec, tmp_path):
    validations = Validations()
    flags = {"max_epochs": 4, "check_val_every_n_epoch": 2, "callbacks": [validations]}
    assert train(flanges(mvtec), tmp_path, flags=flags)[1].trainer.current_epoch == 4
    assert validations.count == 2
    model, engine = train(flanges(mvtec), tmp_path, flags={"max_steps": 2}, batch_size=4)
    assert engine.trainer.global_step == 2
    assert Tiae.load_from_checkpoint(engine.best_model_path).calibration == model.calibration


def test_a_model_can_meet_an_engine_twice_and_a_second_engine(clean, tmp_path):
    model, engine = train(clean, tmp_path)
    scores = model.training_scores
    engine.fit(model, datamodule=UnsortedFolder(clean))
    assert model.training_scores == scores
    longer = make_engine(tmp_path, max_epochs=4)
    longer.fit(model, datamodule=UnsortedFolder(clean))
    assert longer.trainer.current_epoch == 4


def test_a_sampler_decides_which_pictures_are_learned(clean, tmp_path):
    dataset, model = PredictDataset(clean), make_model()
    make_engine(tmp_path).fit(model, DataLoader(dataset, 4, sampler=SubsetRandomSampler(range(12))))
    assert model.record.paths == [str(path) for path in dataset.image_filenames[:12]]


def test_validation_labels_set_the_threshold_only_on_request(mvtec, tmp_path):
    unvalidated, _ = train(flanges(mvtec), tmp_path)
    validated, _ = train(flanges(mvtec), tmp_path, flags={"limit_val_batches": 100})
    assert validated.calibration == unvalidated.calibration

    model, engine = train(flanges(mvtec), tmp_path, threshold_from="validation", false_alarm_rate=0.01)
    lowest_bad = min(score(model, file) for file in (mvtec / "flange/test/bad").iterdir())
    assert 0.5 < lowest_bad < 0.501
    assert Tiae.load_from_checkpoint(engine.best_model_path).calibration == model.calibration


@BOTH_MODELS
@pytest.mark.parametrize("validation", ["none", "from_train"])
def test_folder_without_a_test_split_trains_and_leaves_good_maps_cool(variant, validation, clean, tmp_path):
    options = {"test_split_mode": "none", "val_split_mode": validation, "val_split_ratio": 0.2, "num_workers": 0}
    model, engine = make_model(variant), make_engine(tmp_path, limit_val_batches=10)
    engine.train(model, datamodule=Folder("parts", clean, **options))
    maps = torch.cat([batch.anomaly_map for batch in engine.predict(model, data_path=clean)])
    assert (maps > 0.5).float().mean() < 0.05
    assert engine.export(model, "torch").exists()


def test_the_backbone_runs_once_per_picture(clean, tmp_path, monkeypatch):
    seen, forward = [], PyramidBackbone.forward
    monkeypatch.setattr(PyramidBackbone, "forward", lambda self, batch: seen.append(len(batch)) or forward(self, batch))
    train(clean, tmp_path)
    assert sum(seen) == 30


@BOTH_MODELS
def test_augmentations_are_drawn_anew_in_every_epoch(variant, clean, tmp_path):
    calls = []
    turn = v2.Lambda(lambda picture: calls.append(1) or picture.rot90(1, (1, 2)))
    augmented, _ = train(UnsortedFolder(clean, train_augmentations=turn), tmp_path, variant, epochs=3, least_steps=0)
    plain, _ = train(clean, tmp_path, variant, epochs=3, least_steps=0)
    assert len(calls) == 3 * 30
    turned = np.rot90(draw_part(500)).copy()
    assert score(augmented, turned) < score(plain, turned) - 0.02


def test_mixed_precision_trains_with_augmentations(clean, tmp_path):
    data = UnsortedFolder(clean, train_augmentations=v2.RandomHorizontalFlip())
    model, _ = train(data, tmp_path, flags={"precision": "bf16-mixed"}, epochs=1)
    assert score(model, draw_part(500)) < 0.5 < score(model, draw_part(500, "chip"))


def test_a_tiled_transformer_exports(tmp_path):
    for seed in range(10):
        write_png(tmp_path / "strips" / f"{seed}.png", resized(draw_part(seed), 100, 1000))
    torch.save(timm.create_model("test_vit").state_dict(), "random.pt")
    arguments = {"backbone": "test_vit", "backbone_weights": "random.pt", "image_size": (128, 1376), "epochs": 1}
    model, engine = train(tmp_path / "strips", tmp_path, **arguments)
    assert len(model.model.space.backbones[0].columns) > 1
    strip = resized(draw_part(500, "chip"), 100, 1000)
    expected = model(as_batch(strip)).anomaly_map[0, 0].detach().numpy()
    assert np.abs(Inspector(engine.export(model, "openvino"))(strip).anomaly_map - expected).mean() < 1e-3


def test_the_working_size_follows_the_pictures(tmp_path):
    for seed in range(10):
        write_png(tmp_path / "long" / f"{seed}.png", resized(draw_part(seed), 100 + seed, 416))
    assert train(tmp_path / "long", tmp_path, image_size=None, epochs=1)[0].input_size == (144, 576)


def test_pacing_is_logged_for_each_epoch(unsorted, tmp_path):
    logger = CSVLogger(tmp_path)
    model, _ = train(unsorted, tmp_path, flags={"logger": logger})
    logged = np.genfromtxt(f"{logger.log_dir}/metrics.csv", delimiter=",", names=True)
    assert logged["epoch"].tolist() == [0, 1, 2] and np.isfinite(logged["pacing_bound"]).all()
    assert logged["share_kept"][-1] == pytest.approx(1 - len(model.record.set_aside) / 63) and model.record.set_aside
    assert logged["patches_kept"][-1] > logged["share_kept"][-1]


@pytest.mark.parametrize("name", ["test_vit", "test_efficientnet", "test_convnext", "swin_tiny_patch4_window7_224"])
@pytest.mark.parametrize("level", ["patch", "image"])
def test_any_timm_backbone_loads_from_a_local_file(name, level, clean, tmp_path):
    weights = timm.create_model(name).state_dict()
    torch.save(weights, tmp_path / "weights.pt")
    few = tmp_path / "few"
    shutil.copytree(clean, few, ignore=shutil.ignore_patterns("01*", "02*"))
    arguments = {"backbone": name, "backbone_weights": str(tmp_path / "weights.pt"), "image_size": (64, 96)}
    model, engine = train(few, tmp_path, level=level, epochs=1, **arguments)
    first = next(model.model.space.parameters())
    assert any(first.shape == stored.shape and first.equal(stored) for stored in weights.values())
    (tmp_path / "weights.pt").unlink()
    assert score(Tiae.load_from_checkpoint(engine.best_model_path).eval(), draw_part(1)) == score(model, draw_part(1))


def test_missing_weights_say_what_to_do(clean, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"could not be downloaded.*backbone_weights"):
        train(clean, tmp_path)


class EraseOddChannels(Transformation):
    is_patchwise = True

    def forward(self, features):
        return features[:, ::2]


@pytest.mark.parametrize(
    "arguments",
    [
        {"transformations": ["principal", "test_training.EraseOddChannels"]},
        {"restorer": "unet", "width": 8, "epochs": 6, "batch_size": 2},
        {"restorer": "autoencoder", "width": 8, "epochs": 6, "batch_size": 2, "transformations": ["identity"]},
    ],
)
def test_parts_are_exchangeable_and_each_error_is_normalised(arguments, clean, tmp_path):
    class Look(Callback):
        def on_train_end(self, trainer, module):
            self.relative = module.curriculum.errors.mean((0, 2, 3)) / module.model.mean_errors

    look = Look()
    model, _ = train(clean, tmp_path, flags={"callbacks": [look]}, **arguments)
    assert look.relative.tolist() == pytest.approx([1] * 3 * len(model.settings.transformations))
    assert score(model, 255 - draw_part(500)) > 0.5


def test_sixteen_bit_files_in_anomalibs_own_datamodule_score_as_eight_bit_ones(clean, tmp_path):
    for seed in range(30):
        write_png(tmp_path / "deep" / f"{seed:03}_good.png", (draw_part(seed) * (4095 / 255)).round().astype("uint16"))
    data = Folder("deep", tmp_path / "deep", test_split_mode="none", val_split_mode="none", num_workers=0)
    (deep, engine), (plain, _) = train(data, tmp_path), train(clean, tmp_path)
    assert deep.white_levels.integer == 4095
    assert np.median(deep.record.errors) == pytest.approx(np.median(plain.record.errors), rel=0.02)
    file = tmp_path / "deep/003_good.png"
    (batch,) = make_engine(tmp_path).predict(Tiae(visualizer=False), data_path=file, ckpt_path=engine.best_model_path)
    assert batch.pred_score.item() == pytest.approx(score(deep, draw_part(3)), abs=0.002)


def test_anomalib_train_on_an_unsorted_folder_draws_every_file_apart(clean, tmp_path):
    for name in ("a/Prüfung", "b/Prüfung"):
        shutil.copytree(clean, tmp_path / "parts" / name, ignore=shutil.ignore_patterns("01*", "02*"))
    (tmp_path / "parts/broken.png").write_bytes(b"")
    make_engine(tmp_path / "parts/out").train(
        make_model(visualizer=True), datamodule=UnsortedFolder(tmp_path / "parts")
    )
    assert len(list((tmp_path / "parts/out/images").rglob("*.png"))) == 21
    assert len(UnsortedFolder(tmp_path / "parts").files) == 21


def test_auroc_of_one_class_is_not_reported_as_zero(mvtec, tmp_path):
    data = Folder("good", mvtec / "flange/train/good", val_split_mode="none", num_workers=0)
    assert math.isnan(make_engine(tmp_path).train(make_model(), datamodule=data)[0]["image_AUROC"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"level": "pixel"}, "level is 'pixel'; use one of patch, image"),
        ({"contamination": 10}, "contamination is 10"),
        ({"false_alarm_rate": 0}, "false_alarm_rate is 0"),
        ({"image_size": 4}, "image_size is"),
        ({"preset": "quick"}, "fast, accurate, paper"),
        ({"backbone": None, "restorer": "memory"}, "needs a backbone"),
    ],
)
def test_a_wrong_setting_is_refused_at_once(arguments, message):
    with pytest.raises(InputError, match=message):
        Tiae(**arguments)


@pytest.mark.parametrize("variant", ["tiae-features", "glo-features"])
def test_two_processes_agree_with_one(variant, unsorted, tmp_path):
    (tmp_path / "both.py").write_text(f"""
import sys, torch
from pathlib import Path
sys.path.insert(0, {str(ROOT / "tests")!r})
from helpers import train
flags = dict(accelerator="cpu", devices=2, strategy="ddp")
model, engine = train(Path({str(unsorted)!r}), ".", {variant!r}, flags, batch_size=2)
latents = model.model.latents.table if model.name == "Glo" else torch.zeros(1)
torch.save((model.training_scores, model.record.set_aside, latents), f"{{engine.trainer.global_rank}}.pt")
torch.distributed.barrier()
""")
    run("python", "both.py")
    first, second = torch.load("0.pt"), torch.load("1.pt")
    assert first[:2] == second[:2] and first[2].equal(second[2])
    alone, _ = train(unsorted, tmp_path, variant, batch_size=4)
    # The memory picks the same exemplars; a network's gradients depend on how its batches are split.
    assert first[0] == pytest.approx(alone.training_scores, abs=0.01 if variant == "tiae-features" else 0.06)
    assert str(unsorted / "062_chip.png") in set(first[1]) & set(alone.record.set_aside)
