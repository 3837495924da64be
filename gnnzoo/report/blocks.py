"""What a page is made of. `page.html` turns these into HTML, and escapes every text."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

from gnnzoo.report.figures.canvas import SIZE, number

# Text is left to the browser, which has fonts for every script. The salt makes a page repeatable.
PAGE_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "gnnzoo"}


@dataclass(frozen=True)
class Picture:
    """A figure, embedded in the page."""

    title: str
    caption: str
    address: str  # a data: URL of the SVG
    is_wide: bool

    @classmethod
    def draw(cls, title: str, caption: str, make: Callable[[], Figure]) -> "Picture":
        """Return the figure that `make` draws, in the page's style and not the user's."""
        buffer = io.BytesIO()
        with style.context(["default", PAGE_STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            figure = make()
            # Laid out here, since savefig would draw everything twice to do it.
            if engine := figure.get_layout_engine():
                engine.execute(figure)
                figure.set_layout_engine(None)
            figure.savefig(buffer, format="svg", dpi=200, metadata={"Date": None})
        address = "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
        return cls(title, caption, address, figure.get_figwidth() > SIZE[0])


@dataclass(frozen=True)
class PageRow:
    """One row of a table."""

    cells: Sequence[Any]  # text, numbers or None
    badges: Sequence[str] = ()  # beside the first cell
    is_ours: bool = False  # highlighted

    @property
    def texts(self) -> list[str]:
        """The cells as they are shown."""
        return [shown_text(cell) for cell in self.cells]


@dataclass(frozen=True)
class PageTable:
    """A table, with a title above it and a note below it."""

    title: str
    header: Sequence[str]
    rows: Sequence[PageRow]
    note: str = ""
    text_columns: int = 1  # the first ones; the rest hold numbers
    badges: Sequence[str] = ()
    is_collapsed: bool = False  # until the reader opens it


@dataclass(frozen=True)
class Tile:
    """One large number at the top of a section."""

    name: str
    value: str
    unit: str = ""
    remark: str = ""


@dataclass
class Section:
    """A part of the page, which shows its fields in this order."""

    title: str
    subtitle: str = ""
    badges: Sequence[str] = ()
    warnings: list[str] = field(default_factory=list)
    tiles: list[Tile] = field(default_factory=list)
    tables: list[PageTable] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    closing_tables: list[PageTable] = field(default_factory=list)


def shown_text(cell: str | int | float | None) -> str:
    """Return a cell as the page shows it: numbers rounded and grouped, and None as nothing."""
    if isinstance(cell, float):
        return number(cell)
    if isinstance(cell, int):
        return f"{cell:,}"
    return cell or ""
