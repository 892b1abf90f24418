import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from kindling.core.errors import UserError
from kindling.data.images import files as image_files
from kindling.data.images.decoding import Decoder
from kindling.data.images.files import hash_files, list_images


def decode(paths, size=None):
    return Decoder.fit(paths, size=size).decode(paths)


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def test_listing_finds_images_and_passes_over_the_rest(tmp_path):
    wanted = ["a/1.JPG", "a/deep/2.png", "b/3.Jpeg"]
    for name in [*wanted, "a/notes.txt", "a/._1.JPG", ".cache/4.png", "__MACOSX/a/1.JPG", "b/folder.png/Thumbs.db"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert list_images(tmp_path) == [tmp_path / name for name in wanted]


def test_listing_follows_links_but_not_in_circles(tmp_path):
    save(tmp_path / "elsewhere/1.png", Image.new("L", (1, 1)))
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/cats").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "photos/again").symlink_to(tmp_path / "photos")
    assert list_images(tmp_path / "photos") == [tmp_path / "photos/cats/1.png"]


@pytest.mark.parametrize(
    ("name", "mode", "value", "expected"),
    [
        ("grey.png", "L", 100, (100, 100, 100)),
        ("bits.png", "1", 1, (255, 255, 255)),
        ("clear.png", "RGBA", (0, 0, 0, 0), (255, 255, 255)),
        ("half.png", "RGBA", (255, 0, 0, 128), (255, 127, 127)),
        ("grey_alpha.png", "LA", (0, 128), (127, 127, 127)),
        ("palette.gif", "P", (10, 200, 30), (10, 200, 30)),
        ("cyan.jpg", "CMYK", (255, 0, 0, 0), (0, 255, 255)),
    ],
)
def test_every_mode_gives_its_true_colour(tmp_path, name, mode, value, expected):
    images = decode([save(tmp_path / name, Image.new(mode, (40, 30), value))], 8).numpy()
    assert images.shape == (1, 3, 8, 8) and images.dtype == np.uint8
    assert np.abs(images[0].transpose(1, 2, 0) - np.array(expected)).max() <= 1


def test_a_transparent_palette_entry_is_white(tmp_path):
    path = save(tmp_path / "a.png", Image.new("P", (4, 4), (9, 9, 9)), transparency=0)
    assert (decode([path], 4) == 255).all()


def test_exif_rotation_is_applied(tmp_path):
    pixels = np.zeros((64, 96), np.uint8)
    pixels[:, :48] = 255
    exif = Image.Exif()
    exif[0x0112] = 6  # turn clockwise to view, so the left becomes the top
    image = decode([save(tmp_path / "a.jpg", Image.fromarray(pixels), exif=exif)], 16)[0]
    assert image[:, :6].min() > 240 and image[:, 10:].max() < 15


def test_the_whole_area_is_kept_in_input_order(tmp_path):
    stripes = np.random.default_rng(0).integers(0, 256, (5, 8), dtype=np.uint8)
    wide = stripes[:, None].repeat(8, axis=1).repeat(12, axis=2)
    paths = [save(tmp_path / f"{9 - index}.png", Image.fromarray(image)) for index, image in enumerate(wide)]
    expected = [Image.fromarray(image).resize((8, 8), Image.Resampling.BICUBIC) for image in wide]
    np.testing.assert_array_equal(decode(paths, 8)[:, 0], np.stack(expected))


@pytest.mark.parametrize(("colours", "background"), [([0], 255), ([255], 0), ([235], 0), ([0, 255], 128)])
def test_what_is_visible_stands_out_from_what_is_clear(tmp_path, colours, background):
    pixels = np.zeros((8, 8, 2), np.uint8)
    pixels[:4, :, 0], pixels[:4, :, 1] = np.resize(colours, 8), 255
    image = decode([save(tmp_path / "a.png", Image.fromarray(pixels))]).numpy()[0, 0]
    assert (image[:4] == pixels[:4, :, 0]).all() and (image[4:] == background).all()


def ramps(folder, kind, starts, *, fault=None):
    """Images that rise by 63 from left to right, with one odd pixel."""
    paths = []
    for number, start in enumerate(starts):
        values = np.tile(start + np.arange(64.0), (64, 1))
        values[0, 0] = values[0, 0] if fault is None else fault
        paths.append(save(folder / f"{number}.tif", Image.fromarray(values.astype(kind))))
    return paths


@pytest.mark.parametrize(("kind", "start"), [("uint16", 140), ("uint16", 60_000), ("float32", 285), ("int32", -900)])
def test_deep_images_share_one_linear_scale(tmp_path, kind, start):
    images = decode(ramps(tmp_path, kind, [start, start + 64])).numpy()
    np.testing.assert_allclose(images[:, 0, 5].ravel(), np.linspace(0, 255, 128), atol=0.51)


@pytest.mark.parametrize(("kind", "fault"), [("uint16", 65535), ("float32", -3e38), ("float32", np.nan)])
def test_an_odd_pixel_does_not_take_the_contrast(tmp_path, kind, fault):
    line = decode(ramps(tmp_path, kind, [100, 100], fault=fault)).numpy()[0, 0, 5].astype(int)
    assert (np.diff(line) >= 0).all() and np.ptp(line) >= 48


def test_images_at_very_different_levels_keep_both_contrast_and_order(tmp_path):
    images = decode(ramps(tmp_path, "uint16", range(0, 60_000, 2000))).numpy().reshape(30, -1)
    assert np.ptp(images, axis=1).min() > 100 and (np.diff(images.mean(axis=1)) > 0).all()


def test_16_bit_colour_keeps_its_low_bytes(tmp_path):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    values = np.random.default_rng(0).permutation(np.arange(768) % 256).reshape(16, 16, 3)
    lines = b"".join(b"\0" + (line + 100).astype(">u2").tobytes() for line in values)
    parts = {b"IHDR": struct.pack(">IIBBBBB", 16, 16, 16, 2, 0, 0, 0), b"IDAT": zlib.compress(lines), b"IEND": b""}
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*part) for part in parts.items()))
    np.testing.assert_array_equal(decode([tmp_path / "a.png"])[0].permute(1, 2, 0), values)


def test_format_1_decodes_as_it_did(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (8, 20), dtype=np.uint8)
    images = [Image.fromarray(pixels), Image.new("I;16", (9, 9), 100 * 257), Image.new("LA", (9, 9), (250, 0))]
    paths = [save(tmp_path / f"{number}.png", image) for number, image in enumerate(images)]
    wide, deep, clear = Decoder(size=8, format_1=True).decode(paths).numpy()[:, 0]
    assert (wide == pixels[:, 6:14]).all() and (deep == 100).all() and (clear == 255).all()


def test_bad_files_are_named_together(tmp_path, monkeypatch):
    monkeypatch.setattr(image_files, "MAX_PIXELS", 5000)
    good = save(tmp_path / "good.jpg", Image.effect_noise((64, 64), 50))
    save(tmp_path / "huge.png", Image.new("1", (100, 100)))
    (tmp_path / "cut.jpg").write_bytes(good.read_bytes()[:1000])
    (tmp_path / "text.png").write_text("not found")
    with pytest.raises(UserError, match=r"(?s)cut\.jpg.*huge\.png: more than the limit.*text\.png") as caught:
        decode(list_images(tmp_path))
    assert "good.jpg" not in str(caught.value)


def test_the_square_has_the_area_of_the_typical_image(tmp_path):
    sizes = [(10, 40), (90, 10), (400, 400)]
    assert decode([save(tmp_path / f"{size}.png", Image.new("L", size)) for size in sizes]).shape == (3, 3, 30, 30)


def test_only_copies_share_a_digest(tmp_path):
    for name, content in {"a": b"abc", "b": b"abd", "c": b"abc"}.items():
        (tmp_path / name).write_bytes(content)
    a, b, c = found = hash_files([tmp_path / name for name in "abc"])
    assert found.dtype == np.int64 and a == c != b
    assert a == 0xBA7816BF8F01CFEA - 2**64  # the published SHA-256 of "abc" begins so; checkpoints rely on it
