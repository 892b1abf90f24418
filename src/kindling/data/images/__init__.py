"""Images: a directory per class, a table that lists them, or the shipped Fashion-MNIST sample."""

from kindling.data.images.encoder import ImageEncoder
from kindling.data.images.source import Fashion, ImageFolder

__all__ = ["Fashion", "ImageEncoder", "ImageFolder"]
