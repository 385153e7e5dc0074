import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from anomalib_tiae import InputError
from anomalib_tiae.data.files import find_files, make_results_folder
from anomalib_tiae.data.reader import WhiteLevels, header_size, read_pixels
from anomalib_tiae.data.synthetic import draw_part

GREY = draw_part(0)[:200]


def unit(path):
    return WhiteLevels().to_unit_rgb(read_pixels(path))


@pytest.mark.parametrize("name", ["L.png", "L.bmp", "L.pgm", "RGB.TIF", "RGBA.png", "LA.png", "P.png", "CMYK.jpg"])
def test_every_colour_mode_gives_the_same_picture(name, tmp_path):
    path = tmp_path / f"検査 {name}"
    Image.fromarray(GREY).convert(name.split(".")[0]).save(path, quality=100)
    assert np.abs(unit(path) * 255 - GREY).max() < (3 if "jpg" in name else 1e-3)


@pytest.mark.parametrize("name", ["deep.png", "deep.tif", "deep.pgm", "float.tif"])
def test_depth_does_not_change_brightness(name, tmp_path):
    cv2.imwrite(tmp_path / name, GREY.astype("f4") / 255 if "float" in name else GREY.astype("u2") * 257)
    assert np.abs(unit(tmp_path / name) * 255 - GREY).max() < 1e-3


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_exif_orientation_is_applied(suffix, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).save(tmp_path / f"turned.{suffix}", quality=100, exif=exif)
    assert np.abs(unit(tmp_path / f"turned.{suffix}") * 255 - GREY).max() < 3
    assert header_size(tmp_path / f"turned.{suffix}") == GREY.shape


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from(["u1", "u2"]), st.sampled_from([".png", ".tif"]))
def test_colour_pixels_come_back_as_written(tmp_path_factory, height, width, depth, suffix):
    rgb = np.random.default_rng(height).integers(0, np.iinfo(depth).max, (height, width, 3), depth)
    path = tmp_path_factory.mktemp("written") / f"picture{suffix}"
    cv2.imwrite(path, rgb[..., ::-1])
    assert np.array_equal(read_pixels(path), rgb)


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp", "tif", "webp", "pgm"])
@pytest.mark.parametrize("share", [0, 0.5, 0.9])
def test_a_file_cut_short_is_an_error(suffix, share, tmp_path):
    path = tmp_path / f"cut.{suffix}"
    Image.fromarray(GREY).save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(InputError, match="cut short"):
        read_pixels(path)


def test_a_huge_picture_is_refused_from_its_header(tmp_path):
    content = bytearray(cv2.imencode(".png", GREY)[1])
    for side in (13_100, 30_000):
        content[16:24] = struct.pack(">II", side, side)
        content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
        (tmp_path / "huge.png").write_bytes(content)
        with pytest.raises(InputError, match="more than 170,000,000 pixels"):
            read_pixels(tmp_path / "huge.png")


@pytest.mark.parametrize("name", ["stack.tif", "stack.png", "stack.gif", "stack.webp"])
def test_a_stack_of_frames_is_refused(name, tmp_path):
    Image.fromarray(GREY).save(tmp_path / name, save_all=True, append_images=[Image.fromarray(255 - GREY)])
    with pytest.raises(InputError, match="several pictures"):
        read_pixels(tmp_path / name)


def test_colour_tiffs_of_unusual_types_are_read_or_refused(tmp_path):
    cv2.imwrite(tmp_path / "double.tif", np.dstack([GREY / 255] * 3))
    assert np.abs(unit(tmp_path / "double.tif") * 255 - GREY).max() < 1e-3
    cv2.imwrite(tmp_path / "signed.tif", np.dstack([GREY.astype("i2")] * 3))
    with pytest.raises(InputError, match="int16"):
        unit(tmp_path / "signed.tif")


def test_white_is_settled_by_the_folder_and_not_by_a_picture():
    twelve_bit = [GREY.astype("u2") * 16] * 20 + [np.full((4, 4), 65535, "u2"), GREY.astype("u2")]
    levels = WhiteLevels.settle([*twelve_bit, GREY.astype("f4"), GREY])
    assert levels == WhiteLevels(4095, 255)
    assert levels.to_unit_rgb(np.full((2, 2), 40, "u2")).max() == pytest.approx(40 / 4095)
    with pytest.raises(InputError, match="white level of 4095"):
        levels.to_unit_rgb(GREY.astype("u2") * 257)


def test_finding_follows_links_and_passes_over_system_files_and_results(tmp_path):
    wanted = ["in/.hidden/a.png", "in/B.JPG", "in/linked/c.png"]
    make_results_folder(tmp_path / "in/out/overlays")
    for name in [*wanted[:2], "elsewhere/c.png", "in/._a.png", "in/Thumbs.db", "in/out/overlays/a.png"]:
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).touch()
    (tmp_path / "in/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    assert find_files([tmp_path / "in", tmp_path / "in/B.JPG"]) == [tmp_path / name for name in wanted]
