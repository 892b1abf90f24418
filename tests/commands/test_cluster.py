"""The clusters are compared with groups that are known, because the data was made from them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score, silhouette_score

pytestmark = pytest.mark.usefixtures("no_report")

METHODS = ["kmeans", "hierarchical", "density", "mixture", "grid"]


@pytest.fixture
def cluster(command, tmp_path):
    """cluster(frame, "method=grid") returns the run's folder and its clusters.csv."""
    count = iter(range(1000))

    def call(frame, *arguments):
        folder = tmp_path / f"clusters{next(count)}"
        if frame is not None:
            frame.to_csv("rows.csv", index=False)
        command("cluster", *["data.path=rows.csv"] * (frame is not None), *arguments, f"run_dir={folder}")
        return folder, pd.read_csv(folder / "clusters.csv")

    return call


def blobs(sizes=(150, 100, 50)):
    points, groups = make_blobs(list(sizes), centers=[[0, 0], [12, 0], [0, 12]], random_state=0)
    return pd.DataFrame({"age": 40 + points[:, 0], "income": 50_000 + 1000 * points[:, 1]}), groups


def scores(folder):
    return json.loads((folder / "scores.json").read_text())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
def test_each_method_finds_three_blobs_among_ids_blanks_and_categories(cluster, method):
    frame, groups = blobs()
    frame = frame.assign(id=range(300), name=[f"n{row}" for row in range(300)], same=1, empty=None)
    frame["plan"] = np.array(["Basic", "Plus", ""])[groups]
    frame.loc[7, "age"] = np.nan
    folder, found = cluster(frame, f"method={method}")
    assert found.row.tolist() == list(range(300))
    assert (found.cluster == groups).mean() > 0.95  # the largest is number 0
    profile = pd.read_csv(folder / "profile.csv", index_col=0)
    assert set(profile.index) == {"cases", "age", "income", "plan"}
    assert profile.loc["income", "2"] == f"{frame.income[found.cluster == 2].median():,.0f}"
    assert profile.loc["plan", "1"].startswith("Plus")
    assert Image.open(folder / "clusters.png").width > 500


@pytest.mark.parametrize(("method", "follows"), [("density", True), ("grid", True), ("kmeans", False)])
def test_density_and_grid_follow_curved_shapes(cluster, method, follows):
    points, moons = make_moons(500, noise=0.06, random_state=1)
    _, found = cluster(pd.DataFrame(points, columns=["x", "y"]), f"method={method}", "clusters=2")
    assert (adjusted_rand_score(moons, found.cluster) > 0.95) == follows


def test_one_wild_value_does_not_hide_the_groups(cluster):
    frame, groups = blobs()
    frame.loc[0, "income"] = 1e9
    assert adjusted_rand_score(groups, cluster(frame, "clusters=3")[1].cluster) > 0.98


def test_the_target_is_compared_with_and_is_no_input(cluster):
    frame, groups = blobs()
    kind = np.where(np.random.default_rng(0).random(300) < 0.8, groups, 3)
    folder, found = cluster(frame.assign(kind=kind), "data.target=kind", "clusters=5")
    assert found.equals(cluster(frame, "clusters=5")[1]) and found.cluster.nunique() == 5
    scaled = frame / frame.std()
    assert scores(folder)["silhouette"] == pytest.approx(silhouette_score(scaled, found.cluster), abs=0.005)
    assert scores(folder)["adjusted_rand"] == pytest.approx(adjusted_rand_score(kind, found.cluster))

    folder, found = cluster(frame, "data.target=income")
    within = frame.income - frame.income.groupby(found.cluster).transform("mean")
    assert scores(folder)["variance_explained"] == pytest.approx(1 - within.var() / frame.income.var())


def test_many_rows_are_all_labelled_or_refused(cluster, refusal):
    frame, groups = blobs((30_000, 20_000, 10_000))
    assert (cluster(frame, "clusters=3")[1].cluster == groups).all()
    for method in ("hierarchical", "density"):
        assert "60,000" in refusal("cluster", "data.path=rows.csv", f"method={method}")


def test_a_table_model_groups_rows_by_what_it_learned(cluster, train):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 6))).add_prefix("x")
    frame["side"] = np.where(frame.x0 > 0, "right", "left")
    assert scores(cluster(frame, "data.target=side", "clusters=2")[0])["adjusted_rand"] < 0.5
    run = train("data=table", "data.path=rows.csv", "data.target=side", "members=1", "baselines=false", "updates=100")
    _, found = cluster(frame.drop(columns="side"), f"checkpoint={run.checkpoint}", "clusters=2")
    assert adjusted_rand_score(frame.side, found.cluster) > 0.7


def test_a_model_pretrained_without_labels_groups_a_flat_folder(cluster, train, refusal):
    Path("photos").mkdir()
    for index in range(30):
        pixels = np.random.default_rng(index).integers(0, 40, (16, 16, 3), dtype=np.uint8)
        pixels[:, :, index % 2] += 200
        Image.fromarray(pixels).save(f"photos/{index:02}.png")
    data = ["data=images", "data.path=photos"]
    run = train(*data, "model=convnet", "model.width=4", "task=self_supervised", "updates=10")
    _, found = cluster(None, *data, f"checkpoint={run.checkpoint}", "clusters=2")
    assert [Path(path).name for path in found.path] == [f"{index:02}.png" for index in range(30)]
    assert adjusted_rand_score(np.arange(30) % 2, found.cluster) == 1
    assert "data=images" in refusal("cluster", "data=credit", f"checkpoint={run.checkpoint}")


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("data=credit method=spectral", "kmeans or hierarchical"),
        ("data=credit clusters=1", "clusters"),
        ("data=credit clusters=3 data.features=[Records]", "Only 2"),
        ("data=credit data.target=Statsu", "Did you mean 'Status'"),
        ("data=credit data.labels=10", "data.labels"),
        ("data=credit run_dir=.", "already holds a run"),
        ("data=ridership", "data=table"),
        ("data=fashion model=convnet", "checkpoint"),
    ],
)
def test_mistakes_are_named(refusal, arguments, named):
    Path("config.yaml").touch()
    assert named in refusal("cluster", *arguments.split())
