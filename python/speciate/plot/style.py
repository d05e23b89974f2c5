"""The colours, layout and SVG export that all figures share."""

import warnings
from io import BytesIO

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

#: Six colours of the Okabe-Ito palette, which colour-blind readers can distinguish, and four more.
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
_MAX_LABEL_LENGTH = 40
#: In an SVG file, a line or collection with more points than this is stored as an image.
_MAX_VECTOR_POINTS = 2_000


def color(index: int) -> str:
    """Return the colour of a cluster or series. Colours repeat after ten."""
    return COLORS[index % len(COLORS)]


def plain(text: object) -> str:
    """Return a user's text as a label: shortened, and escaped so that it is not read as LaTeX."""
    label = "".join(char if char.isprintable() else " " for char in str(text))
    if len(label) > _MAX_LABEL_LENGTH:
        label = label[: _MAX_LABEL_LENGTH - 1] + "…"
    if label.startswith("_"):  # A legend would hide such a label.
        label = " " + label
    return label.replace("$", r"\$")


def new_figure(
    rows: int = 1, columns: int = 1, *, height: float = 4.2, sharex: bool = False
) -> tuple[Figure, list[Axes]]:
    """Return a figure that is 9 inches wide and `height` high, and its axes in row-major order."""
    figure = Figure(figsize=(9, height), layout="constrained")
    panels = list(figure.subplots(rows, columns, sharex=sharex, squeeze=False).flat)
    for axes in panels:
        axes.set_prop_cycle(color=COLORS)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e8ecf0", linewidth=0.8)
        axes.set_axisbelow(True)
    return figure, panels


def to_svg(figure: Figure) -> bytes:
    """Return the figure as SVG, with large lines and collections rasterised to keep it small."""
    for axes in figure.axes:
        for line in axes.lines:
            if np.size(line.get_xdata()) > _MAX_VECTOR_POINTS:
                line.set_rasterized(True)
        for collection in axes.collections:
            n_points = np.size(collection.get_offsets()) + sum(map(len, collection.get_paths()))
            if n_points > _MAX_VECTOR_POINTS:
                collection.set_rasterized(True)
    buffer = BytesIO()
    # Store text as text, so that the browser can draw characters that matplotlib's font lacks.
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "speciate"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(buffer, format="svg", dpi=150, metadata={"Date": None})
    return buffer.getvalue()
