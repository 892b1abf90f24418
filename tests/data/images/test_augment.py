import pytest
import torch

from kindling.data.images import augment
from kindling.data.images.augment import (
    apply_contrastive_view,
    apply_strong_view,
    apply_weak_view,
    cut_out,
    jitter_colors,
    warp_images,
)

recipes = pytest.mark.parametrize("recipe", [apply_weak_view, apply_strong_view, apply_contrastive_view])


@pytest.fixture(autouse=True)
def set_seed():
    torch.manual_seed(0)


@recipes
@pytest.mark.parametrize("shape", [(5, 3, 28, 28), (2, 3, 224, 160), (1, 3, 1, 1)])
def test_shape_and_range_are_kept_and_the_input_is_untouched(recipe, shape):
    images = torch.rand(shape)
    before = images.clone()
    views = recipe(images)
    assert views.shape == shape and views.dtype == images.dtype
    assert views.min() >= 0 and views.max() <= 1
    assert torch.equal(images, before)


@recipes
def test_each_image_gets_its_own_parameters(recipe):
    views = recipe(torch.rand(1, 3, 16, 16).expand(32, -1, -1, -1))
    assert len(views.flatten(1).unique(dim=0)) == 32


@recipes
def test_the_seed_decides_the_views_even_under_autocast(recipe):
    images = torch.rand(4, 3, 64, 64)
    torch.manual_seed(1)
    first = recipe(images)
    torch.manual_seed(1)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(recipe(images), first)


@recipes
def test_grey_stays_grey(recipe):
    views = recipe(torch.rand(16, 1, 28, 28).expand(-1, 3, -1, -1))
    torch.testing.assert_close(views, views[:, :1].expand_as(views))


@recipes
@pytest.mark.parametrize(("flip", "expected_fraction"), [(True, 0.5), (False, 0.0)])
def test_half_are_mirrored_unless_flip_is_off(recipe, flip, expected_fraction):
    views = recipe(torch.linspace(0, 1, 28).expand(400, 3, 28, 28), flip=flip)
    mirrored = views.diff().sign().sum((1, 2, 3)) < 0  # the ramp mostly falls
    assert mirrored.float().mean().item() == pytest.approx(expected_fraction, abs=0.2 * expected_fraction)


def test_pieces_at_zero_strength_change_nothing():
    images = torch.rand(4, 3, 12, 20)
    for same in warp_images(images), jitter_colors(images, strength=0, grey=0), cut_out(images, side=0):
        torch.testing.assert_close(same, images, atol=1e-4, rtol=0)


def test_a_shift_reaches_its_limit_and_no_further():
    images = torch.zeros(300, 3, 41, 41)
    images[:, :, 20, 20] = 1
    moved = (warp_images(images, shift=0.1)[:, 0].sum(1) * torch.arange(41)).sum(1) - 20
    assert 3.9 < moved.abs().max() < 4.11


def test_contrastive_crops_are_deep_unless_the_background_is_plain(monkeypatch):
    monkeypatch.setattr(augment, "jitter_colors", lambda images, **options: images)
    monkeypatch.setattr(augment, "cut_out", lambda images, **options: images)
    scenes = torch.linspace(0, 1, 32).repeat(300, 3, 32, 1)  # The slope of a view is the width of its crop.
    products = scenes.clone()
    products[:, :, [0, -1]] = 0
    views = apply_contrastive_view(torch.cat([scenes, products]), flip=False)
    scene_widths, product_widths = (31 * views[:, 0, 16].diff()[:, 16]).chunk(2)
    assert scene_widths.min() < 0.55 and product_widths.min() > 0.8
