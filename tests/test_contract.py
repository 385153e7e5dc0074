"""What both models promise, in both spaces."""

import copy
from types import SimpleNamespace

import numpy as np
import openvino as ov
import pytest
import torch
from anomalib.data import PredictDataset
from anomalib.deploy import OpenVINOInferencer, TorchInferencer
from helpers import VARIANTS, as_batch, make_engine, make_model, resized, score, train
from torch.utils.data import DataLoader

from anomalib_tiae import InputError, Inspector, UnsortedFolder
from anomalib_tiae.data.synthetic import draw_part
from anomalib_tiae.deploy.openvino_runtime import compile_model
from anomalib_tiae.report.heat_map import write_png

GOOD = draw_part(500)
BLOTCHED = GOOD.copy()
BLOTCHED[8:72, 184:248] = 255  # in the top right corner


@pytest.fixture(scope="module", params=VARIANTS)
def trained(request, clean, tmp_path_factory):
    root = tmp_path_factory.mktemp(request.param)
    model, engine = train(clean, root, request.param)
    pickled = engine.export(model, "torch")  # first, because it must not change what follows
    exported = engine.export(model, "openvino")
    checkpoint = engine.best_model_path
    return SimpleNamespace(variant=request.param, model=model, checkpoint=checkpoint, xml=exported, pt=pickled)


def test_a_gross_defect_is_rejected_and_located(trained):
    outputs = trained.model(as_batch(BLOTCHED))
    row, column = divmod(outputs.anomaly_map.argmax().item(), 256)
    assert outputs.pred_label.item() and outputs.pred_score > 0.5
    assert row < 80 and column > 176
    assert outputs.pred_mask[0, 0, row, column]
    assert outputs.anomaly_map.max() < 1


def test_most_new_good_parts_are_not_rejected_and_have_empty_masks(trained):
    outputs = trained.model(torch.cat([as_batch(draw_part(seed)) for seed in range(500, 530)]))
    assert outputs.pred_label.float().mean() < 0.5  # a threshold from ten held-out pictures is this rough
    assert not outputs.pred_mask[~outputs.pred_label].any()


@pytest.mark.parametrize("value", [0.0, 0.4, 1.0, float("nan"), float("inf")])
def test_a_blank_or_nan_frame_is_rejected(trained, value):
    frame = torch.full((1, 3, 64, 64), value)
    assert trained.model(frame).pred_label.item()
    assert compile_model(ov.Core().read_model(trained.xml))(frame.numpy())["pred_label"].item()


def test_a_picture_scores_the_same_alone_and_among_other_sizes(trained, tmp_path):
    sizes = [(234, 256), (60, 100), (39, 39), (700, 300)]
    pictures = [resized(GOOD, *size) for size in sizes]
    for number, picture in enumerate(pictures):
        write_png(tmp_path / "mixed" / f"{number}.png", picture)
    dataset = PredictDataset(tmp_path / "mixed")
    loader = DataLoader(dataset, batch_size=4, collate_fn=dataset.collate_fn)
    items = [item for batch in make_engine(tmp_path).predict(trained.model, loader) for item in batch]
    assert len(items) == 4
    for item in items:
        number = int(item.image_path[-5])
        assert item.anomaly_map.shape == item.pred_mask.shape == sizes[number]
        assert item.pred_score.item() == pytest.approx(score(trained.model.eval(), pictures[number]), abs=1e-5)
    together = trained.model(torch.cat([as_batch(GOOD), as_batch(BLOTCHED)])).pred_score
    assert together.tolist() == pytest.approx([score(trained.model, GOOD), score(trained.model, BLOTCHED)], abs=1e-5)


def test_the_checkpoint_alone_says_what_the_model_is(trained):
    torch.load(trained.checkpoint, weights_only=True)
    loaded = type(trained.model).load_from_checkpoint(trained.checkpoint).eval()
    assert loaded.input_size == trained.model.input_size
    assert score(loaded, BLOTCHED) == score(trained.model, BLOTCHED)
    assert Inspector(trained.checkpoint)(BLOTCHED).score == pytest.approx(score(trained.model, BLOTCHED), abs=1e-6)


@pytest.mark.parametrize("size", [(256, 256), (39, 39), (60, 100), (2048, 2048)])
def test_the_export_agrees_at_any_size(trained, size):
    picture = resized(GOOD, *size)
    picture[:, size[1] // 3 : size[1] // 3 + 2] = 255  # a thin line, which plain resizing would lose
    expected, found = trained.model(as_batch(picture)), Inspector(trained.xml)(picture)
    assert found.score == pytest.approx(expected.pred_score.item(), abs=0.002)
    assert found.anomaly_map.shape == size
    assert np.abs(found.anomaly_map - expected.anomaly_map[0, 0].detach().numpy()).mean() < 1e-4


def test_a_frame_in_memory_scores_as_its_png(trained, tmp_path):
    write_png(tmp_path / "part.png", BLOTCHED)
    inspector = Inspector(trained.xml)
    assert inspector(BLOTCHED).score == inspector(tmp_path / "part.png").score > 0.5


def test_the_export_takes_a_batch(trained):
    batch = torch.cat([as_batch(picture) for picture in (GOOD, BLOTCHED, GOOD, GOOD, BLOTCHED)])
    found, expected = compile_model(ov.Core().read_model(trained.xml))(batch.numpy()), trained.model(batch)
    assert found["pred_score"] == pytest.approx(expected.pred_score.detach().numpy(), abs=1e-3)
    assert (found["pred_mask"] == expected.pred_mask.numpy()).mean() > 0.999


def test_anomalibs_inferencers_run_the_exports(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("TRUST_REMOTE_CODE", "1")
    write_png(tmp_path / "part.png", BLOTCHED)
    expected = score(trained.model, BLOTCHED)
    assert TorchInferencer(trained.pt).predict(tmp_path / "part.png").pred_score.item() == pytest.approx(expected)
    found = OpenVINOInferencer(trained.xml).predict(tmp_path / "part.png")
    assert found.pred_score.item() == pytest.approx(expected, abs=0.02)
    assert found.pred_label.item()


def test_one_seed_gives_one_result(trained, clean, tmp_path):
    torch.manual_seed(12345)
    assert train(clean, tmp_path, trained.variant)[0].training_scores == trained.model.training_scores
    assert train(clean, tmp_path, trained.variant, seed=1)[0].training_scores != trained.model.training_scores


def test_a_killed_run_resumes_to_the_same_model(trained, clean, tmp_path):
    from lightning.pytorch import Callback

    class Kill(Callback):
        def on_train_epoch_start(self, trainer, module):
            if trainer.current_epoch == 2:
                raise MemoryError

    killed = make_engine(tmp_path, callbacks=[Kill()])
    with pytest.raises(MemoryError):
        killed.fit(make_model(trained.variant), datamodule=UnsortedFolder(clean))
    resumed = type(trained.model)(visualizer=False)
    make_engine(tmp_path).fit(resumed, datamodule=UnsortedFolder(clean), ckpt_path=killed.best_model_path)
    assert resumed.training_scores == pytest.approx(trained.model.training_scores, abs=1e-5)


def test_a_rate_given_at_prediction_changes_the_labels(trained, clean, tmp_path):
    def rejected(**rates):
        model = type(trained.model)(visualizer=False, **rates)
        batches = make_engine(tmp_path).predict(model, data_path=clean, ckpt_path=trained.checkpoint)
        return sum(batch.pred_label.item() for batch in batches)

    assert rejected(false_alarm_rate=0.5) > rejected()


def test_nan_inside_the_model_is_not_good(trained):
    broken = copy.deepcopy(trained.model.model)
    broken.mean_errors[0] = torch.nan
    assert trained.model.post_processor(broken(as_batch(GOOD)), (8, 8)).pred_label.item()


@pytest.mark.parametrize("variant", VARIANTS)
def test_an_untrained_model_refuses(variant, clean, tmp_path):
    with pytest.raises(InputError, match="not been trained"):
        make_engine(tmp_path).predict(make_model(variant), data_path=clean)
    for kind in ("openvino", "onnx", "torch"):
        with pytest.raises(InputError, match="not been trained"):
            make_engine(tmp_path).export(make_model(variant), kind)
