"""What has gone wrong for users of other anomalib models. The contract and training tests cover more of it."""

import openvino as ov
import pytest
import torch
from helpers import as_batch, resized, score, train

from anomalib_tiae.data.synthetic import draw_part, write_parts
from anomalib_tiae.deploy.openvino_runtime import compile_model

pytestmark = pytest.mark.parametrize("variant", ["tiae-features", "glo-features"])
PART = draw_part(500, "chip")


@pytest.fixture
def train_briefly(variant, tmp_path):
    write_parts(tmp_path / "parts", good=10, bad=0)
    return lambda **arguments: train(tmp_path / "parts", tmp_path, variant, epochs=1, least_steps=0, **arguments)


@pytest.mark.parametrize("size", [(256, 234), (100, 60), (39, 39)])
def test_an_odd_working_size_trains_and_survives_reloading(train_briefly, size):
    model, engine = train_briefly(image_size=size)
    loaded = type(model).load_from_checkpoint(engine.best_model_path).eval()
    assert loaded.input_size == size and score(loaded, PART) == score(model, PART)
    assert loaded(as_batch(resized(PART, *size))).anomaly_map.shape == (1, 1, *size)


def test_an_export_with_an_input_size_takes_any_batch_and_leaves_the_next_export_unchanged(train_briefly):
    model, engine = train_briefly(image_size=(100, 60))
    batch, expected = as_batch(PART), score(model, PART)
    run = compile_model(ov.Core().read_model(engine.export(model, "openvino", input_size=PART.shape)))
    for count in (1, 5):
        assert run(batch.repeat(count, 1, 1, 1).numpy())["pred_score"] == pytest.approx([expected] * count, abs=1e-3)
    pickled = torch.load(engine.export(model, "torch"), weights_only=False)["model"]
    assert pickled(batch).pred_score.item() == pytest.approx(expected)


def test_after_the_first_download_training_works_offline(train_briefly, monkeypatch):
    online, _ = train_briefly()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert train_briefly()[0].training_scores == online.training_scores
