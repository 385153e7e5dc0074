"""Each formula against a plain restatement."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from torch.nn import functional

from anomalib_tiae.components.copies import copy_radius
from anomalib_tiae.components.geometry import tile_spans, working_size
from anomalib_tiae.components.linear import principal_axes
from anomalib_tiae.components.pacing import Pace, few_pictures_slack, paper_bound, program_bound, robust_bound
from anomalib_tiae.components.resize import resize_by_gathering, stretch
from anomalib_tiae.glo.latents import Latents
from anomalib_tiae.glo.loss import distance_loss, laplacian_loss
from anomalib_tiae.glo.torch_model import GloModel
from anomalib_tiae.settings import resolve_settings
from anomalib_tiae.tiae.blend import best_columns, blend_weights
from anomalib_tiae.tiae.loss import restoration_loss
from anomalib_tiae.tiae.torch_model import TiaeModel
from anomalib_tiae.tiae.transformations import TURNS, Chain


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def test_restoration_loss_is_the_squared_error_of_what_is_kept():
    restored, original = torch.randn(2, 3, 3, 4, 5)
    keep = torch.tensor([True, False, True])[:, None, None].expand(3, 4, 5)
    assert restoration_loss(restored - original, keep) == pytest.approx(((restored - original)[[0, 2]] ** 2).mean())


def test_the_papers_score_is_the_mean_of_normalised_l1_errors():
    settings = resolve_settings("tiae", {"preset": "paper", "width": 2, "transformations": TURNS})
    model = TiaeModel(settings, (32, 32)).eval().requires_grad_(False)
    model.mean_errors.copy_(torch.tensor([1.0, 2, 3, 4]))
    pictures = torch.rand(2, 3, 32, 32)
    x, network = pictures * 2 - 1, model.restorers[0].network
    errors = [(network(torch.rot90(x, k, (2, 3))) - x).abs().mean((1, 2, 3)) / (k + 1) for k in range(4)]
    assert model(pictures).pred_score.tolist() == pytest.approx((sum(errors) / 4).tolist(), rel=1e-5)
    assert len(network.encoder) == len(network.decoder) == 4


def test_glos_score_is_the_error_of_encoding_then_decoding():
    settings = resolve_settings("glo", {"preset": "paper", "width": 2})
    model = GloModel(settings, (39, 50)).eval().requires_grad_(False)
    pictures = torch.rand(2, 3, 39, 50)
    x = pictures * 2 - 1
    assert model.encoder(x).norm(dim=1).flatten().tolist() == pytest.approx([1, 1])
    expected = ((model.decoder(model.encoder(x)) - x) ** 2).mean((1, 2, 3))
    assert model(pictures).pred_score.tolist() == pytest.approx(expected.tolist(), rel=1e-5)


def test_the_chooser_restores_with_the_expected_undoing():
    names = ["turn0", "turn90", "down+turn180"]
    settings = resolve_settings("tiae", {"backbone": None, "level": "image", "transformations": names})
    (restorer,) = TiaeModel(settings, (8, 8)).eval().requires_grad_(False).restorers
    x = torch.rand(1, 3, 8, 8)
    turned = np.rot90(x.numpy(), 1, (2, 3))
    undone = [turned, x.numpy(), np.roll(np.rot90(turned, 2, (2, 3)), -2, 2)]
    weights = restorer.network(restorer.erase(x, 1)).softmax(1)[0].numpy()
    expected = np.abs(sum(weight * one for weight, one in zip(weights, undone, strict=True)) - x.numpy()).mean(1)
    assert list(restorer.errors(x, None))[1].numpy() == pytest.approx(expected, abs=1e-6)


def test_glos_tuned_score_is_the_blurred_error_relative_to_the_pictures_variance():
    settings = resolve_settings("glo", {"backbone": None, "level": "image", "width": 2})
    model = GloModel(settings, (16, 16)).eval().requires_grad_(False)
    x = torch.rand(1, 3, 16, 16) * 2 - 1
    missed = (model.decoder(model.encoder(x)) - x)[0].numpy()
    blurred = ndimage.convolve(missed, np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1])[None] / 256, mode="nearest")
    assert model(x / 2 + 0.5).pred_score.item() == pytest.approx((blurred**2).mean() / x.var().item(), rel=1e-4)


def test_a_position_where_good_parts_always_err_is_damped_and_none_is_amplified():
    model = TiaeModel(resolve_settings("tiae", {"backbone": "test_resnet", "transformations": ["grey"]}), (48, 48))
    errors = torch.ones(10, 3, 3, 3)
    errors[..., 0, 0], errors[..., 2, 2] = 4, 0.25
    errors[0, :, 1, 1] = 50  # one defect makes nothing usual
    model.settle_usual_errors(errors)
    assert model.usual_errors.flatten().tolist() == pytest.approx([4 ** (0.6 * 10 / 20)] + [1] * 8)


def test_two_parts_in_one_pose_are_no_copies_where_poses_vary():
    poses = torch.randn(100, 256)
    alike, copy = (poses[0] + change * torch.randn(256) for change in (0.1, 0.01))
    assert (copy - poses[0]).norm() < copy_radius(poses) < (alike - poses[0]).norm()


def test_transformations_erase():
    picture = torch.rand(1, 3, 4, 4)
    expected = np.rot90(picture[0].mean(0).numpy())
    assert all(np.allclose(channel, expected) for channel in Chain("grey+turn90", 3)(picture)[0])
    principal = Chain("principal", 8)
    principal.fit(torch.randn(4000, 8) * torch.tensor([9, 7, 1, 1, 1, 1, 1, 1]))
    response = principal(torch.eye(8)[..., None, None]) - principal(torch.zeros(1, 8, 1, 1))
    assert response.flatten(1).norm(dim=1).tolist() == pytest.approx([1, 1, 0, 0, 0, 0, 0, 0], abs=0.02)


def test_the_three_bounds():
    errors = torch.rand(101) + 1
    mean, deviation = np.mean(errors.numpy()), np.std(errors.numpy(), ddof=1)
    assert paper_bound(errors, 0.3) == pytest.approx(mean + 0.3 * deviation)
    assert program_bound(errors, 0.3) == pytest.approx(mean - 0.7 * deviation)
    low, middle = np.quantile(errors.numpy(), [0.16, 0.5])
    assert robust_bound(errors, 6) == pytest.approx(middle * (middle / low) ** 6, rel=1e-4)
    errors[errors.argsort()[-15:]] = 50  # too many for a clean folder
    assert robust_bound(errors, 6) == pytest.approx(middle * (middle / low) ** 3, rel=1e-4)


def test_a_picture_over_the_bound_loses_only_its_hot_patches_and_their_neighbours():
    maps = torch.zeros(2, 5, 5)
    maps[:, 0, 0] = 9
    keep = Pace(bound=2, patch_bound=1).keep(torch.tensor([1.0, 3.0]), maps)
    assert keep[0].all() and not keep[1, :2, :2].any() and keep[1].sum() == 21
    assert not Pace(bound=2).keep(torch.tensor([1.0, 3.0]), maps)[1].any()


def test_laplacian_loss():
    def pyramid(picture):
        for _ in range(3):
            kernel = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]) / 256
            blurred = ndimage.convolve(picture, kernel, mode="nearest")
            yield picture - blurred
            picture = blurred[::2, ::2]
        yield picture

    first, second = torch.rand(2, 1, 1, 19, 24)
    levels = zip(pyramid(first[0, 0].numpy()), pyramid(second[0, 0].numpy()), strict=True)
    expected = sum(2 ** (2 * j) * np.abs(one - other).sum() for j, (one, other) in enumerate(levels)) / (19 * 24)
    assert laplacian_loss(first, second, torch.ones(1, 19, 24)) == pytest.approx(expected, rel=1e-5)


def test_latent_loss_is_the_mean_distance():
    found = torch.tensor([[3.0, 4], [1, 0], [9, 9]])[..., None, None]
    assert distance_loss(found, 0 * found, torch.tensor([1, 1, 0])[:, None, None]) == 3


def test_only_the_lent_latents_move_and_they_stay_on_the_sphere():
    latents = Latents()
    before = functional.normalize(torch.randn(5, 4, 1, 1))
    latents.table = before.clone()
    latents.lend(torch.tensor([3, 1]))[0, 2].sum().backward()
    latents.descend(0.1)
    assert latents.table[3, 2] < before[3, 2]
    assert torch.allclose(latents.table[[0, 1, 2, 4]], before[[0, 1, 2, 4]])
    assert latents.table.norm(dim=1).flatten().tolist() == pytest.approx([1] * 5)


@pytest.mark.parametrize("shape", [(50, 6), (4, 30)])
def test_principal_axes(shape):
    rows = torch.randn(shape)
    axes, expected = principal_axes(rows, 8), np.linalg.svd((rows - rows.mean(0)).numpy())[2]
    rank = min(shape[0] - 1, shape[1])
    assert np.abs(np.diag(expected[:rank] @ axes[:, :rank].numpy())) == pytest.approx(1, abs=1e-4)
    assert not axes[:, rank:].any()


def test_blend_weights_solve_the_ridge_problem():
    offsets = torch.randn(8, 32)
    gram = (offsets @ offsets.T).numpy()
    weights = np.linalg.solve(gram + 0.05 * np.trace(gram) / 8 * np.eye(8), np.ones(8))
    assert blend_weights(offsets).numpy() == pytest.approx(weights / weights.sum(), abs=1e-5)


def test_blend_weights_survive_bfloat16_for_a_patch_far_from_its_neighbours():
    offsets = torch.randn(2000, 8, 32) + 10 * torch.randn(2000, 1, 32)
    rough = blend_weights(offsets.bfloat16())
    assert (rough - blend_weights(offsets)).abs().max() < 0.05


@pytest.mark.parametrize("columns", [20, 1000, 4096])
def test_best_columns_are_the_top_k(columns):
    scores = torch.randn(2, 50, columns)
    assert best_columns(scores, 8).equal(scores.topk(8).indices)


@pytest.mark.parametrize("size", [(1, 1), (7, 300), (32, 48), (33, 47), (1000, 97)])
def test_the_exportable_resize_is_torchs_antialiased_one(size):
    pictures = torch.rand(2, 3, *size)
    expected = functional.interpolate(pictures, (32, 48), mode="bilinear", antialias=True)
    assert torch.allclose(resize_by_gathering(pictures, (32, 48)), expected, atol=2e-5)


@pytest.mark.parametrize("size", [(1, 1), (7, 300), (18, 12), (1000, 97)])
def test_the_exportable_stretch_is_torchs_bilinear_one(size, monkeypatch):
    maps = torch.rand(2, 1, 18, 12)
    expected = functional.interpolate(maps, size, mode="bilinear")
    monkeypatch.setattr(torch.compiler, "is_exporting", lambda: True)
    assert torch.allclose(stretch(maps, size), expected, atol=2e-5)


def test_a_small_folder_keeps_rare_parts_that_a_large_one_sets_aside():
    assert [few_pictures_slack(count) for count in (10, 50, 128, 200, 2000)] == [2, 2, 1.25, 1, 1]
    errors = torch.cat([torch.linspace(-1, 1, 40), torch.full((4,), 2.5), torch.tensor([8.0])]).exp()
    assert (errors > robust_bound(errors, 2)).sum() == 5
    assert (errors > robust_bound(errors, 2, few_pictures_slack(len(errors)))).sum() == 1


def test_large_pictures_shrink_at_most_fourfold():
    assert working_size([(1024, 1024)], 288, keep_detail=True) == [288, 288]
    assert working_size([(2000, 8000)], 288, keep_detail=True) == [496, 2000]
    assert working_size([(2000, 8000)], 32, keep_detail=False) == [16, 64]


@pytest.mark.parametrize("length", [18, 25, 44, 45, 125])
def test_tiles_cover_each_patch_once_and_none_at_a_cut(length):
    spans = tile_spans((length, 40))[0]
    assert [span.start + index for span in spans for index in range(span.length)[span.used]] == list(range(length))
    assert all(span.used.start >= 2 for span in spans[1:])
    assert all(span.used.stop <= span.length - 2 for span in spans[:-1])
