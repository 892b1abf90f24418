"""Small synthetic data sets with known structure."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

COLORS = {"green": (30, 200, 30), "red": (200, 30, 30)}


def write_photos(folder, count=20, seed=0):
    random = np.random.default_rng(seed)
    for name, colour in COLORS.items():
        (Path(folder) / name).mkdir(parents=True)
        for number in range(count):
            pixels = (colour + random.integers(-30, 30, size=(16 + number % 5, 20, 3))).astype("uint8")
            Image.fromarray(pixels).save(Path(folder) / name / f"{number}.{'PNG' if number % 2 else 'jpg'}")


def create_houses(rows=300, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": np.arange(rows) + 1000 * seed,
            "area": random.uniform(30, 2000, rows).round(2),
            "town": random.choice(["Bath", "None", "York"], rows),
            "garden": random.random(rows) < 0.5,
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(700, size=rows), "D"),
            "remark": [f"seen by agent {n}" for n in random.permutation(rows)],
            "country": "UK",
        }
    )
    frame["price"] = (frame["area"] + 900 * (frame["town"] == "None") + 400 * frame["garden"]).round(2)
    frame["size"] = pd.cut(frame["area"], [0, 700, 1400, 2000], labels=["small", "=mid", "large"]).astype(str)
    frame.loc[::17, "area"] = np.nan
    return frame


def write_table(frame, *arguments):
    frame.to_csv("table.csv", index=False)
    return "data=table", "data.path=table.csv", "data.target=y", *arguments


def write_shops():
    """Twelve weekly series. The higher a shop's number, the more noise hides its pattern."""
    random, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=150)
    pattern = 100 + 20 * (days.day_of_week >= 5) + np.arange(150) % 7
    parts = [
        pd.DataFrame({"shop": f"shop {n}", "date": days, "sold": pattern + random.normal(0, 5, 150)}) for n in range(12)
    ]
    parts[3].loc[:110, "sold"] += random.normal(0, 40, 111)  # Its calm test period is easy by its own standard.
    parts[8].loc[125:, "sold"] += random.normal(0, 40, 25)
    pd.concat(parts).to_csv("shops.csv", index=False)
    return "data=series", "data.path=shops.csv", "data.id=shop", "data.time=date", "data.target=sold", "data.horizon=7"
