"""A column of class names."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from gnnzoo.tables.cells import cell_text, composed, is_missing
from gnnzoo.tables.numbers import is_number, plain_text

MAX_CLASSES = 1000
# Text such as `1.2 eV`, `<0.1`, `=B2/2` or `#REF!` is a faulty number, and never a class.
_FAULTY_NUMBER = re.compile(r"[<>~≈≤≥(]?\s*[-+]?[.,]?\d|[=#\[]|.*\d[.,]\d")
_TRUTH = {"0": "false", "1": "true", "false": "0", "true": "1"}


def looks_like_classes(cells: Sequence[Any], known: Sequence[str] = ()) -> bool:
    """Words, only 0 and 1, or the `known` classes of a model."""
    texts = {_class_text(cell) for cell in cells if not is_missing(cell)}
    if texts == {"0", "1"} or (known and texts <= {*map(composed, known), "0", "1"}):
        return True
    return bool(texts) and not any(_FAULTY_NUMBER.match(plain_text(text)) for text in texts)


def class_names(cells: Sequence[Any], known: Sequence[str] = ()) -> list[str | None]:
    """Each cell's class. Spellings that differ only in letter case or Unicode form are one."""
    texts = ["" if is_missing(cell) else _class_text(cell) for cell in cells]
    if any(text and not is_number(text) and text.casefold() not in _TRUTH for text in texts):
        # Among words, "none" is a class like any other, as in none/FM/AFM.
        words = (cell_text(cell) for cell in cells)
        texts = [w if w.casefold() == "none" else t for w, t in zip(words, texts, strict=True)]
    spellings = {name.casefold(): name for name in ("True", "False")}
    for text, _ in Counter(filter(None, texts)).most_common():
        spellings.setdefault(text.casefold(), text)
    if len(known) == 2:
        spellings |= {_TRUTH[name.casefold()]: name for name in known if name.casefold() in _TRUTH}
    spellings |= {composed(name).casefold(): name for name in known}
    return [spellings[text.casefold()] if text else None for text in texts]


def _class_text(cell: Any) -> str:
    return re.sub(r"^(\d+)\.0$", r"\1", cell_text(cell))
