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
    title: str
    caption: str
    address: str
    is_wide: bool

    @classmethod
    def draw(cls, title: str, caption: str, make: Callable[[], Figure]) -> "Picture":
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
class Row:
    cells: Sequence[Any]  # text, numbers or None
    marks: Sequence[str] = ()  # badges beside the first cell
    is_ours: bool = False

    @property
    def texts(self) -> list[str]:
        return [cell_text(cell) for cell in self.cells]


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Row]
    note: str = ""
    text_columns: int = 1  # the first ones; the rest hold numbers
    marks: Sequence[str] = ()
    is_folded: bool = False


@dataclass(frozen=True)
class Tile:
    name: str
    value: str
    unit: str = ""
    remark: str = ""


@dataclass
class Section:
    title: str
    subtitle: str = ""
    marks: Sequence[str] = ()
    warnings: list[str] = field(default_factory=list)
    tiles: list[Tile] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    closing_tables: list[Table] = field(default_factory=list)


def cell_text(cell: str | int | float | None) -> str:
    if isinstance(cell, float):
        return number(cell)
    return "" if cell is None else f"{cell:,}" if isinstance(cell, int) else cell
