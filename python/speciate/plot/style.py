"""The look that all figures share."""

import warnings
from io import BytesIO

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

#: Okabe and Ito's colours, which stay apart for colour-blind readers, and three more.
COLORS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#cc79a7",
    "#56b4e9",
    "#6a3d9a",
    "#8c564b",
    "#b5b31c",
    "#444444",
)
GREY = "#9aa5b1"
_LONGEST_LABEL = 40
_MOST_VECTOR_POINTS = 2_000


def color(index: int) -> str:
    """Return the colour of a cluster or series. Colours repeat after ten."""
    return COLORS[index % len(COLORS)]


def plain(text: object) -> str:
    """Return the user's text, shortened, in a form that matplotlib never parses as mathematics."""
    label = "".join(char if char.isprintable() else " " for char in str(text))
    if len(label) > _LONGEST_LABEL:
        label = label[: _LONGEST_LABEL - 1] + "…"
    # A legend hides labels that start with an underscore.
    return (" " if label.startswith("_") else "") + label.replace("$", r"\$")


def new_figure(
    rows: int = 1, columns: int = 1, *, height: float = 4.2, sharex: bool = False
) -> tuple[Figure, list[Axes]]:
    """Return a page-wide figure, `height` inches high, and its styled axes row by row."""
    figure = Figure(figsize=(9, height), layout="constrained")
    panels = list(figure.subplots(rows, columns, sharex=sharex, squeeze=False).flat)
    for axes in panels:
        axes.set_prop_cycle(color=COLORS)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e8ecf0", linewidth=0.8)
        axes.set_axisbelow(True)
    return figure, panels


def to_svg(figure: Figure) -> bytes:
    """Return the figure as SVG, with crowded layers as images so that it stays small."""
    for axes in figure.axes:
        for line in axes.lines:
            if np.size(line.get_xdata()) > _MOST_VECTOR_POINTS:
                line.set_rasterized(True)
        for layer in axes.collections:
            points = np.size(layer.get_offsets()) + sum(map(len, layer.get_paths()))
            if points > _MOST_VECTOR_POINTS:
                layer.set_rasterized(True)
    buffer = BytesIO()
    # Text stays text, so the browser draws the scripts that matplotlib's font lacks.
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "speciate"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(buffer, format="svg", dpi=150, metadata={"Date": None})
    return buffer.getvalue()
