"""Folders of images that once gave a wrong answer which looked right."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

import kindling
from kindling.core.errors import UserError
from kindling.data.images import Fashion, ImageFolder, deduplication, perceptual
from kindling.data.images.mirror import has_handedness
from tests.support.datasets import write_photos
from tests.support.runs import ROOT

pytestmark = pytest.mark.usefixtures("command")  # It moves to an empty folder.
FASHION = ROOT / "data" / "fashion-mnist"
SMALL = ["model=convnet", "model.width=8", "baselines=false"]
FOLDER = ["data=images", "data.path=photos", *SMALL]


def save(path, image):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path)


def scene(seed, *, frame=0):
    """A smooth random picture. Its frames differ by a shift, exposure and noise."""
    blobs = Image.fromarray(np.random.default_rng(seed).integers(0, 220, (6, 6, 3), dtype=np.uint8))
    random = np.random.default_rng([seed, frame])
    left, top = random.integers(2, size=2)
    pixels = np.asarray(blobs.resize((34, 34), Image.Resampling.BICUBIC))[top : top + 32, left : left + 32]
    return (pixels * random.uniform(0.9, 1.1) + random.normal(0, 4, pixels.shape)).clip(0, 255).astype(np.uint8)


def clips(folder, seeds, frames):
    """Each clip has an arbitrary class."""
    for seed, frame in itertools.product(seeds, frames):
        save(f"{folder}/{'ab'[seed % 2]}/clip{seed}_{frame}.jpg", scene(seed, frame=frame))


def shape(name, random, width=32):
    """A mask with a shape at a random place."""
    image, side = Image.new("1", (width, 32)), random.integers(12, 22)
    x, y = random.integers(width - side), random.integers(32 - side)
    draw = ImageDraw.Draw(image)
    if name == "disc":
        draw.ellipse((x, y, x + side, y + side), fill=1)
    elif name == "cross":
        draw.line((x, y, x + side, y + side), fill=1, width=2)
        draw.line((x, y + side, x + side, y), fill=1, width=2)
    else:
        draw.polygon([(x, y + side / 2), (x + side, y), (x + side, y + side)], fill=1)
    return np.array(image)[:, :: -1 if name == "right" else 1]


def plain(mask, random):
    return (200 * mask + random.integers(40, size=mask.shape)).astype(np.uint8)


KINDS = {
    "wide": plain,
    "arrows": plain,
    "dim_16bit": lambda mask, random: (140 + 150 * mask + random.integers(10, size=mask.shape)).astype(np.uint16),
    "float_tiff": lambda mask, random: (285 + 20 * mask + random.random(mask.shape)).astype(np.float32),
    "white_on_clear": lambda mask, random: np.dstack([np.full_like(mask, True), mask]).astype(np.uint8) * 255,
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_an_image_keeps_what_tells_its_class(train, kind):
    random, names = np.random.default_rng(0), ("left", "right") if kind == "arrows" else ("cross", "disc")
    for name, number in itertools.product(names, range(100)):
        mask = shape(name, random, width=128 if kind == "wide" else 32)
        save(f"photos/{name}/{number}.tif", KINDS[kind](mask, random))
    run = train(*FOLDER, "updates=120")
    assert run.metrics["test"]["accuracy"] > 0.9
    again = kindling.load(run.checkpoint).predict("photos")
    assert (again["predicted"] == [Path(path).parent.name for path in again["path"]]).mean() > 0.9


def test_images_are_mirrored_unless_a_class_has_handedness():
    random, classes = np.random.default_rng(0), np.arange(120) % 4
    for names, expected in ((["left", "right", "disc", "cross"], True), (["disc", "cross"] * 2, False)):
        images = torch.tensor(np.stack([plain(shape(names[code], random), random) for code in classes]))
        assert has_handedness(images[:, None].expand(-1, 3, -1, -1), np.arange(120), classes) is expected


def test_handedness_is_found_in_shapes_that_turn_every_way():
    random, classes, hook = np.random.default_rng(0), np.arange(160) % 2, Image.new("L", (32, 32))
    ImageDraw.Draw(hook).line([(12, 25), (12, 7), (22, 7)], fill=1, width=4)
    turned = [np.asarray(hook.rotate(random.uniform(0, 360)))[:, :: 2 * code - 1] for code in classes]
    images = torch.tensor(np.stack([plain(mask, random) for mask in turned]))
    assert has_handedness(images[:, None].expand(-1, 3, -1, -1), np.arange(160), classes)


@pytest.mark.slow
def test_frames_of_a_clip_give_no_score_on_arbitrary_classes(train):
    clips("photos", range(60), range(4))
    run = train(
        *FOLDER, "data.infer_groups=false", "baselines=true", "evaluation=kfold", "evaluation.folds=2", "updates=60"
    )
    lines = run.predictions
    assert (lines.groupby(lines["path"].str.extract(r"(clip\d+)")[0])["split"].nunique() == 1).all()
    assert run.metrics["test"]["accuracy"] < 0.7
    assert set(run.metrics["baselines"]) == {"majority", "linear", "neighbours"}


@pytest.mark.slow
def test_no_later_command_scores_near_copies_of_learned_images(train, command):
    clips("photos", range(20), [0])
    clips("new", range(30), [1, 2])
    first = train(*FOLDER, "refit=true", "updates=2")
    assert "On 20 samples" in command("predict", f"checkpoint={first.checkpoint}", "input=new", "output=out.csv")
    second = train("data=images", "data.path=new", f"init_from={first.checkpoint}", "evaluation.test=0.5", "updates=2")
    assert second.predictions["path"].str.extract(r"clip(\d+)")[0].astype(int).min() >= 20


def test_training_leaves_out_near_copies_of_given_test_images():
    clips("photos", range(20), [0])
    clips("tests", range(10, 30), [1])
    source = ImageFolder(path="photos", test_path="tests")
    trained = source.index["path"][source.samples.labelled & ~source.samples.test]
    assert {Path(path).stem for path in trained} == {f"clip{seed}_0" for seed in range(10)}

    clips("tests", range(10), [1])
    with pytest.raises(UserError, match=r"training images alone.*data\.near_copies=false"):
        ImageFolder(path="photos", test_path="tests")
    assert ImageFolder(path="photos").samples.labelled.all()
    assert ImageFolder(path="photos", test_path="tests", near_copies=False).samples.labelled.all()


def test_similar_products_are_not_chained_and_their_copies_are_found():
    sample, count = Fashion(path=FASHION), 2 * deduplication.BLOCK
    rows = np.r_[np.arange(count), np.arange(200)]
    sketches = deduplication.downscale_images(sample.images, rows, perceptual.SKETCH)
    sketches[count:] = (sketches[count:] * 0.9 + 3).byte()
    originals, _ = deduplication.find_originals(
        perceptual.describe_sketches(sketches), np.arange(len(rows)), sample.targets[rows]
    )
    assert len(np.unique(originals[:count])) > 0.99 * count and np.bincount(originals).max() <= 4
    assert (originals[count:] == originals[:200]).mean() > 0.9


def test_a_class_that_always_looks_the_same_can_still_be_split():
    clips("photos", range(2), range(20))
    source = ImageFolder(path="photos")
    assert np.bincount(source.samples.originals).max() <= 10 and "Most images of a, b look" in source.notes[-1]


@pytest.mark.parametrize(
    ("rule", "name"), [("folder", "{}/{}.png"), ("prefix", "{}_{}.png"), (r"p\d+", "scan-{}-{}.png")]
)
@pytest.mark.slow
def test_groups_stay_on_one_side(train, rule, name):
    for seed in range(48):
        save(f"photos/{'ab'[seed % 2]}/" + name.format(f"p{seed // 6}", seed), scene(seed))
    lines = train(*FOLDER, f"evaluation.group='{rule}'", "evaluation.test=0.25", "updates=1").predictions
    assert lines["path"].str.extract(r"photos/.*(p\d+)")[0].value_counts().tolist() == [6, 6]


def test_groups_that_cannot_be_kept_are_refused(refusal):
    for seed, side in enumerate(("train", "test")):
        clips(f"photos/{side}", range(4 * seed, 4 * seed + 4), [0])
    assert "prefix" in refusal("train", *FOLDER, "evaluation.group=patient")
    save("photos/test/a/clip0_9.png", scene(99))
    assert "'clip0' has both" in refusal("train", *FOLDER, "evaluation.group=prefix")


def test_folders_that_differ_in_case_stay_apart():
    for seed, name in enumerate(["train/A", "train/a", "train/Cat", "test/a", "test/A", "test/cat"]):
        save(f"photos/{name}/{seed}.png", scene(seed))
    if len(list(Path("photos/train").iterdir())) < 3:
        pytest.skip("this file system does not tell case apart")
    source = ImageFolder(path="photos")
    for data in (source.encode(np.arange(3)), source.encoder.read(Path("photos"), None)):
        assert data.target.decode_labels(data.targets).tolist() == ["A", "a", "Cat", "A", "Cat", "a"]


@pytest.mark.parametrize(
    ("folders", "classes", "tested"),
    [
        ("cat dog test/cat test/dog", "cat dog", 2),
        ("cat dog Testing/cat val/dog", "cat dog", 1),
        ("cat/train cat/test dog/train dog/test", "cat dog", 2),
        ("cat dog test", "cat dog", 0),
        ("control test", "control test", 0),
        ("beaker flask test_tube/small", "beaker flask test_tube", 0),
        ("valid not_valid", "not_valid valid", 0),
    ],
)
def test_a_test_folder_beside_the_classes_is_no_class(folders, classes, tested):
    for seed, folder in enumerate(folders.split()):
        save(f"photos/{folder}/0.png", scene(seed))
    source = ImageFolder(path="photos")
    assert source.encoder.target.classes == classes.split()
    assert (0 if source.samples.test is None else source.samples.test.sum()) == tested


def test_the_linear_model_learns_from_pixels(train):
    write_photos("photos")
    run = train("data=images", "data.path=photos", "model=linear")
    assert run.metrics["test"]["accuracy"] == run.metrics["baselines"]["neighbours"]["accuracy"] == 1
    assert len(kindling.load(run.checkpoint).predict("photos")) == 40


@pytest.mark.slow
def test_a_rare_class_is_judged_by_f1_and_caught(train):
    random = np.random.default_rng(0)
    for number in range(400):
        name = "disc" if number % 20 else "cross"
        save(f"photos/{name}/{number}.png", plain(shape(name, random), random))
    run = train("data=images", "data.path=photos", *SMALL, "updates=150")
    rare = run.predictions.query("actual == 'cross'")
    assert run.metrics["metric"] == "f1" and "cross: caught" in run.printed
    assert (rare["predicted"] == "cross").mean() >= 0.5
