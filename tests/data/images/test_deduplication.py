"""Which images count as one sample or one subject, and what a checkpoint stores about them."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from sklearn.linear_model import Ridge

from kindling.data.images import ImageFolder, perceptual
from tests.support.runs import ROOT

pytestmark = pytest.mark.usefixtures("command", "no_report")

STORED = ROOT / "tests" / "stored" / "format-2"
QUICK = ("data=images", "baselines=false", "updates=1")
NETWORK = ("model=convnet", "model.width=2")


def save_image(path, image):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def draw_scene(seed, width=32):
    pixels = np.random.default_rng(seed).integers(0, 220, (6, 6 * width // 32, 3), dtype=np.uint8)
    return Image.fromarray(pixels).resize((width, 32), Image.Resampling.BICUBIC)


def draw_part(shape, left, top, generator):
    """A dark part on a plain background, with sensor noise."""
    image = Image.new("L", (144, 48), 200)
    draw = ImageDraw.Draw(image)
    if shape == "cross":
        draw.line((left, top, left + 30, top + 30), fill=40, width=4)
        draw.line((left, top + 30, left + 30, top), fill=40, width=4)
    else:
        draw.circle((left + 15, top + 15), 15, fill=40)
    if shape == "washer":
        draw.circle((left + 15, top + 15), 6, fill=200)
    return Image.fromarray((np.asarray(image) + generator.normal(0, 4, (48, 144))).clip(0, 255).astype(np.uint8))


def get_set_sizes(source):
    return np.unique_counts(source.samples.originals).counts.tolist()


@pytest.mark.parametrize(
    ("shapes", "lefts", "tops"),
    [
        (["disc", "cross"], [*range(16), *range(49, 65), *range(98, 114)], [9]),
        (["disc", "washer"], [*range(4, 8), *range(54, 58), *range(104, 108)], range(7, 11)),
    ],
    ids=["chains-within-a-class", "sets-across-classes"],
)
def test_objects_on_a_plain_background_are_split_as_distinct_samples(train, shapes, lefts, tops):
    generator = np.random.default_rng(0)
    for shape, index in itertools.product(shapes, range(80)):
        part = draw_part(shape, int(generator.choice(lefts)), int(generator.choice(tops)), generator)
        save_image(f"parts/{shape}/{index}.png", part)
    assert max(get_set_sizes(ImageFolder(path="parts", format_2=True))) > 30
    assert max(get_set_sizes(ImageFolder(path="parts"))) <= 16
    tested = train(*QUICK, *NETWORK, "data.path=parts", "data.size=16").predictions
    assert 0.15 <= len(tested) / 160 <= 0.25 and tested["actual"].nunique() == 2


def test_the_frames_of_a_pan_stay_together_although_its_ends_differ():
    for seed in range(6):
        panorama = draw_scene(seed, width=64)
        for frame in range(24):
            save_image(f"clips/{seed % 2}/{seed}x{frame}.png", panorama.crop((frame, 0, frame + 32, 32)))
    assert get_set_sizes(ImageFolder(path="clips")) == [24] * 6


def test_bursts_on_a_shared_plain_background_stay_together():
    generator = np.random.default_rng(0)
    for (shape, left), frame in itertools.product(itertools.product(["disc", "cross"], [2, 38, 74]), range(10)):
        save_image(f"parts/{shape}/{left}x{frame}.png", draw_part(shape, left, 9, generator))
    assert get_set_sizes(ImageFolder(path="parts")) == [10] * 6


def test_a_clip_whose_label_changes_stays_together():
    for seed, frame in itertools.product(range(30), range(4)):
        save_image(f"clips/{frame // 2}/{seed}x{frame}.png", draw_scene(seed).point(lambda value, by=frame: value + by))
    assert get_set_sizes(ImageFolder(path="clips")) == [4] * 30


def test_mirrored_and_turned_copies_are_found_in_training_and_in_prediction(train, command):
    for seed in range(21):
        save_image(f"photos/{seed % 2}/{seed}.png", draw_scene(seed))
        save_image(f"new/{seed % 2}/{seed}.jpg", draw_scene(seed).transpose(Image.Transpose(seed % 7)))
        save_image(f"new/{seed % 2}/other{seed}.jpg", draw_scene(100 + seed))
    run = train(*QUICK, *NETWORK, "data.path=photos", "refit=true")
    assert "21 samples with a target are not scored" in command("predict", f"checkpoint={run.checkpoint}", "input=new")
    shutil.copytree("new", "photos", dirs_exist_ok=True)
    assert sorted(get_set_sizes(ImageFolder(path="photos"))) == [1] * 21 + [2] * 21


def test_a_checkpoint_holds_hashes_from_which_regression_recovers_no_pixels(train):
    for seed in range(30):
        save_image(f"photos/{seed % 2}/{seed}.png", draw_scene(seed))
    run = train(*QUICK, *NETWORK, "data.path=photos", "refit=true")
    learned = torch.load(run.checkpoint, weights_only=True)["encoder"]["learned"]
    assert learned.keys() == {"perceptual_hashes", "hashes", "classes"}

    images = torch.tensor(np.stack([draw_scene(seed) for seed in range(100, 2100)])).permute(0, 3, 1, 2)
    sketches = torch.nn.functional.avg_pool2d(images.float(), 4).byte()
    bits = perceptual.unpack_hashes(perceptual.hash_sketches(sketches)).reshape(len(sketches), -1)
    decoder = Ridge(alpha=1000).fit(bits, sketches.flatten(1))
    stored_bits = perceptual.unpack_hashes(learned["perceptual_hashes"]).reshape(30, -1)
    assert decoder.score(stored_bits, ImageFolder(path="photos").sketches.flatten(1)) < 0.2


def test_the_perceptual_hash_never_changes():
    sketch = (torch.arange(192) ** 2 % 251).byte().view(1, 3, 8, 8)
    assert perceptual.hash_sketches(sketch)[0, :, :4].numpy().tobytes().hex() == "e283d6b05c093d93"


def test_format_2_sketches_still_identify_copies_and_are_not_inherited(train, command):
    assert "sketches" in torch.load(STORED / "images-finished" / "model.ckpt", weights_only=True)["encoder"]["learned"]
    for path in (STORED / "images").rglob("*.png"):
        save_image(f"new/{path.parent.name}/{path.stem}.png", Image.open(path).point(lambda value: 0.9 * value))
    expected = "19 samples with a target are not scored"
    assert expected in command("predict", f"checkpoint={STORED / 'images-finished'}", "input=new")

    for seed in range(20):
        save_image(f"other/{('cool', 'warm')[seed % 2]}/{seed}.png", draw_scene(seed))
    for option in ("data.near_copies=true", "data.near_copies=false"):
        tuned = train(*QUICK, "data.path=other", f"init_from={STORED / 'images-finished'}", option)
        assert "sketches" not in torch.load(tuned.checkpoint, weights_only=True)["encoder"]["learned"]
        assert expected in command("predict", f"checkpoint={tuned.checkpoint}", "input=new")


@pytest.mark.parametrize("name", ["patient{subject}/{index}.png", "patient{subject}_{index}.png"])
def test_images_of_one_subject_stay_on_one_side(train, name):
    for index in range(60):
        save_image(f"scans/{index // 3 % 2}/" + name.format(subject=index // 3, index=index), draw_scene(index))
    tested = train(*QUICK, *NETWORK, "data.path=scans").predictions
    assert tested["path"].str.extract(r"(patient\d+)")[0].value_counts().tolist() == [3] * 4
    tested = train(*QUICK, *NETWORK, "data.path=scans", "data.infer_groups=false").predictions
    assert tested["path"].str.extract(r"(patient\d+)")[0].nunique() > 4


@pytest.mark.parametrize(
    "get_name",
    [
        pytest.param(lambda index: f"{index % 12}/kind{index % 12}_{index}", id="the-class"),
        pytest.param(lambda index: f"{index % 2}/IMG_{index}", id="a-constant"),
        pytest.param(lambda index: f"{index % 2}/{index}_small", id="a-unique-key"),
        pytest.param(lambda index: f"{index % 2}/source{index % 3}/{index}", id="few-sources"),
        pytest.param(lambda index: f"{('train', 'test')[index > 47]}/{index % 2}/day{index % 12}_{index}", id="given"),
    ],
)
def test_other_names_form_no_groups(get_name):
    for index in range(60):
        save_image(f"photos/{get_name(index)}.png", draw_scene(index))
    source = ImageFolder(path="photos")
    source.apply_split_keys(group=None, time=None)
    assert source.samples.groups is None
