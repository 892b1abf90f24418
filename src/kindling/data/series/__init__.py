"""Series: each sample is a window of past steps, and its targets are the steps that follow."""

from kindling.data.series.data import SeriesData
from kindling.data.series.encoder import SeriesEncoder
from kindling.data.series.source import Series

__all__ = ["Series", "SeriesData", "SeriesEncoder"]
