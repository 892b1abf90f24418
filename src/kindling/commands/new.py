"""new: write a project that owns its networks and steps, and depends on Kindling."""

import argparse
import importlib.metadata
import importlib.util
import json
import keyword
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from kindling.core.config import CONFIGS, ROOT
from kindling.core.errors import UserError

PLACEHOLDER = "my_project"
# The project gets the very files that Kindling's own runs use.
COPIED_MODULES = ("networks.mlp", "networks.convnet", "tasks.supervised")
COPIED_CONFIGS = ("model/relu", "model/linear", "model/sigmoid", "model/convnet", "task/supervised")
SCRIPT = 'from kindling.commands.cli import run\n\nif __name__ == "__main__":\n    run("{command}")\n'


def main(arguments: Sequence[str], commands: Sequence[str]) -> None:
    """The project gets a script for each of `commands`."""
    parser = argparse.ArgumentParser(prog="kindling new", description=__doc__)
    parser.add_argument("directory", type=Path, help="a new or empty directory, whose name becomes the package's")
    directory = parser.parse_args(arguments).directory.expanduser()
    if directory.exists() and (directory.is_file() or any(path.name != ".git" for path in directory.iterdir())):
        raise UserError(f"{directory} exists and is not empty. Nothing was overwritten. Choose another directory.")
    package = get_package_name(directory.resolve().name)

    for name, text in render_files(package, commands).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    print(f"Created {directory}. Its README says what to edit. Start with:")
    print(f"  cd {shlex.quote(str(directory))} && make train")


def get_package_name(directory_name: str) -> str:
    package = re.sub(r"[-. ]+", "_", directory_name).lower()
    if not re.fullmatch(r"[a-z]([a-z0-9_]*[a-z0-9])?", package) or keyword.iskeyword(package):
        raise UserError(f"{directory_name!r} cannot name a Python package. Use a name such as my_project.")
    if (spec := importlib.util.find_spec(package)) and spec.origin:
        raise UserError(f"A package named {package} would shadow {spec.origin}. Choose another name.")
    return package


def render_files(package: str, commands: Sequence[str]) -> dict[str, str]:
    """The text of each file, by its path in the project."""
    files = {}
    for file in (template := ROOT / "template").rglob("*"):
        if file.is_file() and not any(part.endswith(("cache", "cache__")) for part in file.relative_to(template).parts):
            name = file.relative_to(template).as_posix().replace(PLACEHOLDER, package)
            files[name] = file.read_text().replace(PLACEHOLDER, package)
    files["pyproject.toml"] = files["pyproject.toml"].replace("KINDLING_REQUIREMENT", get_requirement())

    for module in COPIED_MODULES:
        name = f"{module.replace('.', '/')}.py"
        files[f"src/{package}/{name}"] = (Path(__file__).parents[1] / name).read_text()
    for name in COPIED_CONFIGS:
        text = (CONFIGS / f"{name}.yaml").read_text()
        files[f"configs/{name}.yaml"] = text.replace("_target_: kindling.", f"_target_: {package}.")
    return files | {f"scripts/{command}.py": SCRIPT.format(command=command) for command in commands}


def get_requirement() -> str:
    """Where Kindling was installed from. Its bare name would fetch another package from an index, or none."""
    source = json.loads(importlib.metadata.distribution("kindling").read_text("direct_url.json") or "{}")
    if not source:
        raise UserError("This installation does not record its source. Install Kindling from its git URL or a path.")
    if repository := source.get("vcs_info"):
        return f"kindling @ {repository['vcs']}+{source['url']}@{repository['commit_id']}"
    return f"kindling @ {source['url']}"
