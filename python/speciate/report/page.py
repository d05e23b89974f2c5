"""The self-contained HTML page of every report."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from speciate._core import __version__
from speciate.io.write.atomic import atomic_path
from speciate.plot.style import to_svg
from speciate.report.listing import Listing, readable


def write_page(
    path: Path,
    *,
    title: str,
    findings: Sequence[str],
    listings: Sequence[Listing] = (),
    figures: Mapping[str, Figure],
    settings: Mapping[str, object],
) -> None:
    """Write one page that needs no other file. `figures` maps captions to figures."""
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["readable"] = readable
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    images = {caption: b64encode(to_svg(figure)).decode() for caption, figure in figures.items()}
    page = environment.from_string(template).render(
        title=title,
        findings=findings,
        listings=listings,
        images=images,
        # Settings keep all their digits, so that the user can repeat the run.
        settings={
            name: str(value) if type(value) in (int, float) else value
            for name, value in settings.items()
        },
        version=__version__,
    )
    with atomic_path(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")
