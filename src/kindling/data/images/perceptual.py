"""The descriptors by which images are compared, and the perceptual hash that a checkpoint stores in their place.

The hash is a universal quantizer (Boufounos, 2012). Each bit is the parity of a quantized random projection, so the
hashes of two similar images give their distance, while those of dissimilar images are independent.
"""

import hashlib

import numpy as np
import torch
from torch import Tensor

SKETCH = 8  # pixels per side by which images are compared
HASH_BITS = 512
QUANTIZATION_STEP = 1.2  # A larger step resolves larger distances, and reveals more about the image.


def describe_sketches(sketches: Tensor) -> np.ndarray:
    """Descriptors [images, 2, values] of uint8 sketches: as they are, and in their canonical orientation."""
    return np.stack([_normalize_sketches(sketches), _normalize_sketches(_orient_sketches(sketches))], axis=1)


def hash_sketches(sketches: Tensor) -> Tensor:
    """Perceptual hashes as uint8 [images, 2, HASH_BITS / 8]. Checkpoints store them, so they must never change."""
    descriptors = describe_sketches(sketches)
    # A random generator's stream may change with its library's version, and SHAKE's cannot.
    stream = hashlib.shake_128(b"perceptual hash").digest((descriptors.shape[-1] + 1) * HASH_BITS)
    uniform = np.frombuffer(stream, np.uint8).reshape(-1, HASH_BITS).astype(np.float32) / 256
    directions, offsets = np.where(uniform[1:] < 0.5, np.float32(-1), np.float32(1)), 2 * uniform[0]
    bits = (descriptors @ directions / QUANTIZATION_STEP + offsets) % 2 >= 1
    return torch.from_numpy(np.packbits(bits, axis=-1))


def unpack_hashes(hashes: Tensor) -> np.ndarray:
    """Points [images, 2, HASH_BITS] whose squared distance is the number of differing bits."""
    return np.unpackbits(hashes.numpy(), axis=-1).astype(np.float32)


def estimate_distances(hash_distances: np.ndarray) -> np.ndarray:
    """Convert distances between unpacked hashes to those between descriptors, by the expected share of flipped bits."""
    distances = np.linspace(0, QUANTIZATION_STEP, 200)
    odd = np.arange(1, 200, 2)[:, None]
    harmonics = (1 - np.exp(-0.5 * (np.pi * odd * distances / QUANTIZATION_STEP) ** 2)) / odd**2
    return np.interp(hash_distances**2 / HASH_BITS, 4 / np.pi**2 * harmonics.sum(axis=0), distances)


def _normalize_sketches(sketches: Tensor) -> np.ndarray:
    """The pattern at unit length, so that exposure matters little; and the mean colour, for images without one."""
    pixels = sketches.flatten(2).numpy() / np.float32(255)
    colour = pixels.mean(axis=2)
    pattern = (pixels - colour[..., None]).reshape(len(pixels), -1)
    return np.hstack([pattern / np.linalg.norm(pattern, axis=1, keepdims=True).clip(min=0.1), colour / 4])


def _orient_sketches(sketches: Tensor) -> Tensor:
    """Of the eight quarter turns and reflections of each sketch, the one that is brightest to the lower right."""
    variants = torch.stack([each.rot90(turns, (2, 3)) for each in (sketches, sketches.flip(3)) for turns in range(4)])
    ramp = torch.arange(SKETCH, dtype=torch.float32)
    brightness = (variants.sum(dim=2) * (5 * ramp + 2 * ramp[:, None])).sum(dim=(2, 3))
    return variants[brightness.argmax(dim=0), torch.arange(len(sketches))]
