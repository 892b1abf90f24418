"""Draw the manual's pictures anew, from the commands in ideas.md. It needs Chromium and the `dev` extra.

python docs/draw_pictures.py                all of them
python docs/draw_pictures.py line report    those of these names
"""

import io
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image

from kindling.commands.cli import run

DOCS = Path(__file__).resolve().parent
WIDTH, REPORT_HEIGHT = 820, 926  # of the browser's window, and of the picture of a whole report


def parse_tour() -> list[tuple[list[str], dict[str, str]]]:
    """The arguments of each command, and the pictures that follow it: their files, by the names of their figures."""
    commands = []
    for section in (DOCS / "ideas.md").read_text().split("\n## ")[1:]:
        (arguments,) = re.findall(r"(?m)^python scripts/train.py (.*)$", section)
        commands.append((shlex.split(arguments), dict(re.findall(r"!\[(.*?)\]\((.*?)\)", section))))
    return commands


def save_screenshot(screenshot: bytes, file: str) -> None:
    image = Image.open(io.BytesIO(screenshot)).convert("RGB")
    image.quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=2).save(DOCS / file, optimize=True)


def main(names: list[str]) -> None:
    from playwright.sync_api import sync_playwright

    for arguments, pictures in [*parse_tour(), (["model=relu"], {"": "report.png"})]:
        if names and not any(Path(file).stem in names for file in pictures.values()):
            continue
        if list(pictures) == ["Augmented views"]:  # They do not depend on training.
            arguments = [*arguments, "updates=1", "+trainer.limit_train_batches=1", "baselines=false"]
        with tempfile.TemporaryDirectory() as directory:
            run("train", [*arguments, f"run_dir={directory}"])
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                page = browser.new_page(viewport={"width": WIDTH, "height": REPORT_HEIGHT})
                page.goto((Path(directory) / "report.html").as_uri())
                page.locator("p.aside").first.evaluate("line => line.remove()")  # The training time varies.
                for name, file in pictures.items():
                    figure = page.locator("figure", has=page.get_by_role("heading", name=name, exact=True))
                    save_screenshot((figure.locator("svg, .tiles").first if name else page).screenshot(), file)


if __name__ == "__main__":
    main(sys.argv[1:])
