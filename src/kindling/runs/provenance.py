"""`RUN/provenance/`: the user's code as it was when the run began, and the version of every package."""

import importlib.metadata
import platform
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from kindling.core.config import ROOT

DIRECTORY = "provenance"
SOURCE_SUFFIXES = {".py", ".pyi", ".pyx", ".yaml", ".yml", ".toml", ".cfg", ".sh", ".c", ".cpp", ".cu", ".h"}
MAX_FILE_BYTES = 200_000
MAX_FILE_COUNT = 1000
RUN_MARKERS = (f"{DIRECTORY}/packages.txt", "last.ckpt", "search.yaml", "experiment.yaml")


def write_provenance(run_dir: Path) -> None:
    """Record the git repository of the working directory. Outside one, copy the modules imported from there."""
    output_dir = run_dir / DIRECTORY
    output_dir.mkdir()
    (output_dir / "packages.txt").write_text(list_packages())

    root = Path(_run_git(Path.cwd(), "rev-parse", "--show-toplevel").strip() or Path.cwd())
    if commit := _run_git(root, "rev-parse", "--verify", "--quiet", "HEAD"):
        (output_dir / "commit.txt").write_text(commit)
        changed = _select_sources(root, _list_git_files(root, "diff", "--name-only", "--no-renames", "HEAD"))
        if changed:
            diff = _run_git(root, "diff", "--no-ext-diff", "--no-color", "--binary", "HEAD", "--", *changed)
            (output_dir / "changes.diff").write_text(diff, errors="surrogateescape", newline="")
    if (root / ".git").exists():
        staged = [] if commit else ["--cached"]  # Before the first commit, no diff holds them.
        untracked = _list_git_files(root, "ls-files", "--others", "--exclude-standard", *staged)
    else:
        untracked = _list_imported_files(root)
    for name in _select_sources(root, untracked):
        (output_dir / "untracked" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(root / name, output_dir / "untracked" / name)


@cache
def list_packages() -> str:
    """In the format of a requirements file."""
    metadata = [distribution.metadata for distribution in importlib.metadata.distributions()]
    lines = {f"{entry.get('Name')}=={entry.get('Version')}\n" for entry in metadata if entry}
    return f"# Python {platform.python_version()}\n" + "".join(sorted(lines, key=str.lower))


def _select_sources(root: Path, names: list[str]) -> list[str]:
    """Small source files, deleted ones included, that lie in no run's directory."""
    sources = []
    for name in names:
        path = root / name
        if path.suffix not in SOURCE_SUFFIXES or path.is_symlink():
            continue
        is_large = path.exists() and path.stat().st_size > MAX_FILE_BYTES
        is_output = any(
            (root / parent / marker).exists() for parent in Path(name).parents[:-1] for marker in RUN_MARKERS
        )
        if not (is_large or is_output or Path(name).parts[0] == DIRECTORY):
            sources.append(name)
    return sources[:MAX_FILE_COUNT]


def _list_imported_files(root: Path) -> list[str]:
    files = [vars(module).get("__file__") for module in list(sys.modules.values()) if hasattr(module, "__dict__")]
    paths = [Path(file) for file in files if isinstance(file, str) and file.startswith(str(root))]
    paths = [path for path in paths if not path.is_relative_to(sys.prefix) and not path.is_relative_to(sys.base_prefix)]
    return sorted({str(path.relative_to(root)) for path in paths if path.is_relative_to(root) and path.is_file()})


def _list_git_files(root: Path, command: str, *arguments: str) -> list[str]:
    return [name for name in _run_git(root, command, "-z", *arguments).split("\0") if name]


def _run_git(directory: Path, *arguments: str) -> str:
    """The output is empty if git is missing or fails."""
    if not shutil.which("git"):
        return ""
    command = ["git", "--literal-pathspecs", "-C", str(directory), *arguments]
    return subprocess.run(command, capture_output=True).stdout.decode(errors="surrogateescape")


@cache
def get_versions() -> dict[str, str]:
    found = {name: importlib.metadata.version(name) for name in ("torch", "lightning", "hydra-core", "scikit-learn")}
    with suppress(importlib.metadata.PackageNotFoundError):
        found["kindling"] = importlib.metadata.version("kindling")
    with suppress(OSError):
        if (ROOT / ".git").exists():
            describe = ["git", "-C", str(ROOT), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            found["commit"] = subprocess.run(describe, capture_output=True, text=True).stdout.strip()
    return {"python": platform.python_version(), **found}
