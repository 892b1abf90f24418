"""Draws a chart as SVG for the report page, and as PNG for TensorBoard."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import MaxNLocator
from rich.cells import cell_len, set_cell_size

from kindling.core.terminal import Table

BLUE, ORANGE, GREY, BLACK = "#2563b0", "#d9631e", "#555c66", "#1c2128"
HALF_WIDTH, FULL_WIDTH = 4.6, 9.4  # of the page, in inches. A phone shows HALF_WIDTH at about a pixel per point.
MIN_FONT_SIZE = 8.6  # in points, which is over 9 pixels on a phone
CELL_WIDTH = 0.075  # of one character at that size, in inches
CJK = ("Noto Sans CJK", "Source Han Sans", "PingFang", "Microsoft YaHei", "Arial Unicode", "WenQuanYi", "SimHei")
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # The text stays text, which the browser draws in any script.
    "text.parse_math": False,  # A column may be called "$ in $".
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
    "font.size": 9.5,
}


@dataclass(frozen=True)
class Tile:
    """An image of the data, with lines of text below it."""

    png: bytes
    lines: Sequence[str] = ()


@dataclass(frozen=True)
class Entry:
    """A row of a ranking, which expands to a small chart and preformatted lines."""

    cells: Sequence[str]
    svg: str = ""
    lines: Sequence[str] = ()


@dataclass(frozen=True)
class Picture:
    """One figure of the report. The page shows those of its parts that are filled."""

    name: str
    caption: str
    svg: str = ""
    phone_svg: str = ""  # the narrow version of a wide chart
    pngs: Sequence[bytes] = ()  # for TensorBoard, whose cards are about as wide as a phone
    wide: bool = False
    formulas: Sequence[str] = ()
    tiles: Sequence[Tile] = ()
    bars: Sequence[tuple[str, str, float]] = ()  # each with a label, its value as text, and its length from -1 to 1
    table: Table | None = None
    collapsed_title: str = ""  # If it is set, the table is collapsed under this title.
    ranking: tuple[Sequence[str], Sequence[Entry]] | None = None  # a header and rows


Sections = dict[str, list[Picture]]  # of the page: future, check, learned and training


@contextmanager
def apply_style() -> Iterator[None]:
    """Charts are made and rendered inside this. A PNG shows boxes for glyphs that no installed font has."""
    fallback = sorted({font.name for font in fontManager.ttflist if font.name.startswith(CJK)})[:1]
    with matplotlib.rc_context(STYLE | {"font.family": ["DejaVu Sans", *fallback]}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing|Matplotlib currently does not support")
        yield


class SpacedLocator(MaxNLocator):
    """Round ticks at least `inches` apart, however wide the chart is drawn."""

    def __init__(self, axes: Axes, inches: float = 0.8, *, integer: bool = False) -> None:
        super().__init__(steps=[1, 2, 5, 10], integer=integer)
        self.axes, self.inches = axes, inches

    def __call__(self) -> Sequence[float]:
        self.set_params(nbins=max(2, int(self.axes.bbox.width / self.axes.figure.dpi / self.inches)))
        return super().__call__()


def create_axes(width: float, height: float, *, left: float = 0.9, bottom: float = 0.55, top: float = 0.3) -> Axes:
    """Margins are in inches and fixed, because a layout engine would draw everything twice."""
    box = (left / width, bottom / height, (width - left - 0.2) / width, (height - bottom - top) / height)
    axes = Figure(figsize=(width, height)).add_axes(box)
    axes.xaxis.set_major_locator(SpacedLocator(axes))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(format_tick)
    return axes


def format_tick(value: float, position: float | None = None) -> str:
    """Short enough for the margins."""
    unit, suffix = (1e9, "B") if abs(value) >= 1e9 else (1e6, "M") if abs(value) >= 1e6 else (1, "")
    return f"{round(value / unit, 12):z,.7g}{suffix}"


def add_legend(axes: Axes, column_count: int = 4) -> None:
    """Above the chart."""
    spacing = {"borderaxespad": 0, "borderpad": 0.2, "columnspacing": 1.0, "handlelength": 1.4, "handletextpad": 0.5}
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=column_count, **spacing)


def render_picture(axes: Axes, name: str, caption: str, *, tensorboard: bool = True) -> Picture:
    figure = axes.get_figure(root=True)
    assert figure is not None
    picture, width = Picture(name, caption, _render_svg(figure)), figure.get_figwidth()
    if width > HALF_WIDTH:
        box = axes.get_position()
        left = box.x0 * width
        figure.set_figwidth(HALF_WIDTH)
        axes.set_position((left / HALF_WIDTH, box.y0, (HALF_WIDTH - left - 0.2) / HALF_WIDTH, box.height))
        picture = replace(picture, phone_svg=_render_svg(figure), wide=True)
    if not tensorboard:
        return picture
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=110, pil_kwargs={"compress_level": 1})
    return replace(picture, pngs=[png.getvalue()])


def _render_svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return "<svg" + text.getvalue().partition("<svg")[2]


def truncate_text(text: str, width: int) -> str:
    """The user's text on one line of this many cells. The middle is removed, as names often differ only at the end."""
    text = "".join(character if character.isprintable() else " " for character in text)
    if cell_len(text) <= width:
        return text
    return set_cell_size(text, width - width // 3 - 1).rstrip() + "…" + set_cell_size(text[::-1], width // 3)[::-1]
