"""Find image files, and read many at once so that all broken ones are named together."""

import hashlib
import os
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image, UnidentifiedImageError

from kindling.core.errors import UserError

EXTENSIONS = {".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
UNREADABLE = (".heic", ".heif")  # These are photos, so they raise an error and are not skipped.
IMAGE_SUFFIXES = (*EXTENSIONS, *UNREADABLE)
FORMATS = ["JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF"]  # Pillow would hand EPS to Ghostscript
MAX_PIXELS = 120_000_000  # admits a phone's 108-megapixel photos
TOO_LARGE = f"more than the limit of {MAX_PIXELS:,} pixels"

type ImageFile = Path | Image.Image  # or an image in memory that stands for one


def list_images(directory: Path) -> list[Path]:
    """The images in and below a directory, sorted. Hidden and other files are skipped; links are followed."""
    paths: list[Path] = []
    for parent, directories, files in os.walk(directory, followlinks=True, onerror=_raise_directory_error):
        current = Path(parent)
        if current.resolve() in (above.resolve() for above in current.parents if above.is_relative_to(directory)):
            directories.clear()  # a link back to a directory that is being walked
            continue
        directories[:] = [name for name in directories if not name.startswith(".") and name != "__MACOSX"]
        paths += [
            current / name for name in files if not name.startswith(".") and Path(name).suffix.lower() in IMAGE_SUFFIXES
        ]
    return sorted(paths)


def find_images(directory: Path) -> list[Path]:
    if not directory.is_dir():
        raise UserError(
            f"Expected a folder of images, but {directory} is {'a file' if directory.exists() else 'missing'}."
        )
    if not (paths := list_images(directory)):
        raise UserError(f"{directory} holds no images ({', '.join(sorted(EXTENSIONS))}).")
    return paths


def hash_files(paths: Sequence[Path]) -> np.ndarray:
    """A hash of each file's bytes, as int64 [N]: copies share it, whatever their names."""

    def hash_file(index: int) -> int:
        with paths[index].open("rb") as file:
            return int.from_bytes(hashlib.file_digest(file, "sha256").digest()[:8], signed=True)

    return np.array(map_files(paths, hash_file), dtype=np.int64)


def open_image(path: ImageFile) -> Image.Image:
    if isinstance(path, Image.Image):
        return path
    Image.init()
    image = Image.open(path, formats=[name for name in FORMATS if name in Image.OPEN])
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise Image.DecompressionBombError
    return image


def map_files[T](paths: Sequence[ImageFile], read: Callable[[int], T]) -> list[T]:
    """Call `read` with each file's index, on threads, and name the files that fail in one error."""
    problems: dict[int, str] = {}

    def try_read(index: int) -> T | None:
        try:
            return read(index)
        except Image.DecompressionBombError:
            problems[index] = TOO_LARGE
        except UnidentifiedImageError:
            problems[index] = "save it as JPEG" if str(paths[index]).lower().endswith(UNREADABLE) else "not an image"
        except Exception as error:  # Pillow's decoders raise many types on damaged files
            problems[index] = getattr(error, "strerror", None) or str(error) or type(error).__name__
        return None

    with warnings.catch_warnings(), ThreadPoolExecutor(torch.get_num_threads()) as pool:
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # MAX_PIXELS decides
        results = list(pool.map(try_read, range(len(paths))))
    if problems:
        lines = [f"  {paths[index]}: {problems[index]}" for index in sorted(problems)[:20]]
        if len(problems) > len(lines):
            lines.append(f"  and {len(problems) - len(lines)} more")
        raise UserError("\n".join(["These images cannot be read. Remove, replace or shrink them:", *lines]))
    return results  # type: ignore[return-value]  # without problems, every result is a T


def _raise_directory_error(error: OSError) -> None:
    raise UserError(f"Cannot list the folder {error.filename}: {error.strerror}.")
