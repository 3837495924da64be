"""Chemical formulas as people type them, such as `LiFePO₄` or `CuSO4·5H2O`.

pymatgen's parser does the arithmetic. This module brings a text into the form that it takes, and
refuses what it would misread: it takes `LixCoO2` for an element Lix, and `CuSO4.5H2O` for O4.5.
"""

# ruff: noqa: RUF001 (the characters that look alike are what it is about)

import math
import re
import unicodedata
from collections import defaultdict
from functools import lru_cache
from typing import Any

from gnnzoo.elements import ATOMIC_NUMBERS
from gnnzoo.errors import StructureError
from gnnzoo.formats.symbols import ISOTOPE_NOTE
from gnnzoo.structures.material import Material

MAX_CHARACTERS = 1000
MAX_AMOUNT = 1e9

_NUMBER = r"(?:\d*\.)?\d+(?:e[-+]?\d{1,3})?"
_MARKUP = re.compile(r"</?sub>|_\{([^{}]*)\}|[$_\u00ad\u200b-\u200d\u2060\ufeff]")
_PHASE = re.compile(r"^(?:[α-ωacghmrtw]|1T|[246]H|3[CR])['′]*-\s*(?=[A-Z(])|\s*\((?:s|l|g|cr)\)$")
_ADDUCT_DOTS = re.compile(r"\s*(?:[·•∙⋅・*]|\.(?=\s*[A-Z(\[]))\s*")
_RATIO = re.compile(r"(?<![\d.])(\d{1,9})[/⁄]([1-9]\d{0,8})(?![\d.])")
_PART = re.compile(rf"({_NUMBER})?((?:\(|(?:[A-Z][a-z]?|\))(?:{_NUMBER})?)+)")
_WHOLE = r"(?<![\d.])(?:[1-9]\d*)?"
_ANION = "(?:O|S|F|Cl|Br|I)"
# What no reading would be safe for, with the reason. The first that matches is given.
_REFUSED = {
    r"[\d.)+-] ?[xyzn](?![a-z])|(?<![A-Za-z])[xyzn](?![a-z])|[δεΔ±]": (
        "it has a variable; write the amounts as numbers"
    ),
    r"%|\b(wt|at|mol)\b": "it has a percentage; write each element's amount in moles",
    r"\^|\d?[+-][)\]]?$": "it has a charge; write the neutral compound",
    r"(?<!\de)[-+:/@]": (
        "it joins several parts without their amounts in moles; write one formula, such as "
        "(BiFeO3)0.7(BaTiO3)0.3"
    ),
    r",": "its comma leaves the amounts open; write them out, as in (Mg0.9Fe0.1)2SiO4",
    r"\d \d| [\d.]+[A-Z(]": (
        "it is ambiguous: a number after a space may belong to either side; write a hydrate as "
        "CuSO4·5H2O"
    ),
    rf"{_WHOLE}\.[1-9]\d* ?\(?([HD]2O|NH3)"
    rf"|(?P<anion>{_ANION}){_WHOLE}\.[1-9]\d?([A-Z][a-z]?\d*)+?(?P=anion)\d*($|\.|·)": (
        "it is ambiguous: its point may be a decimal point, or the dot of a hydrate or an adduct; "
        "write that dot as · or *, or put the decimal amount in brackets"
    ),
    # Journals print a decimal point as a dot: Ba0·5Sr0·5TiO3. An adduct has compounds on each side.
    r"(?<![\d.])[01]·\d|(^|·)\d*[A-Z][a-z]?\d+·\d|\d·\d+[A-Z][a-z]?\d*($|·)"
    rf"|(?!{_ANION}\d|[HN]\d)[A-Z][a-z]?\d+·\d": (
        "it is ambiguous: its dot may be a decimal point; write that as a full stop, or an adduct "
        "with brackets, as in (C60)(S8)2"
    ),
    r"^[\d.]+[A-Z][^·]*$": "it begins with a number; write each amount after its element",
    r"[A-Za-z] ?\((I{1,3}|IV|VI{0,3})\)": "it seems to have an oxidation state; leave that out",
    r".\([A-Z][a-z]?\d*\)$": (
        "its last bracket may name a phase or a dopant; leave it out, or write it without brackets"
    ),
    # Those of the usual acronyms whose letters are all elements.
    r"^(YBCO|BSCCO|BSCF|BFO|BVO|BBO|BSO|CFO|NFO|NCO|SNO|YSO|YVO|YCOB|KBBF|KDP|KNN|SBN|CIS"
    r"|PV[CKP]|PVDF|PP[OSV])$": "it seems to be an acronym; write out its formula",
    r"^\S*[A-Z]\S*[A-Z]\S* (?![OSFHN]\d)[A-Z]\d\d+$": (
        "its last word may name a grade; leave it out, or write it without the space"
    ),
    r"^NaN$": "it may stand for a missing value; if the nitride is meant, write Na1N1",
    r"[A-Za-z)]0\d|^[A-Z][a-z]?(?!100)\d0\d$": (
        "it seems to have the digit 0 in place of the letter O"
    ),
}


def parse_formula(text: str) -> Material:
    """Return the bare formula that `text` states.

    Raises:
        StructureError: If the text is no formula, has a variable, or can be read in two ways.
    """
    if len(text) > MAX_CHARACTERS:
        raise StructureError(f"a formula may have {MAX_CHARACTERS:,} characters, not {len(text):,}")
    if not text.strip():
        raise StructureError("the formula is empty")
    try:
        return _parsed(text.strip())
    except StructureError as error:
        raise StructureError(f"cannot read the formula {text.strip()!r}: {error}") from None


def is_composition(obj: Any) -> bool:
    """Return whether `obj` is a pymatgen `Composition`, without importing pymatgen."""
    return hasattr(type(obj), "reduced_formula") and hasattr(type(obj), "get_el_amt_dict")


def material_from_composition(composition: Any, notes: tuple[str, ...] = ()) -> Material:
    """Return the bare formula of a pymatgen `Composition`. Oxidation states are dropped.

    Raises:
        StructureError: If it is empty, or has a dummy species or an amount that is not positive.
    """
    amounts: dict[int, float] = defaultdict(float)
    for species, amount in composition.items():
        if species.symbol not in ATOMIC_NUMBERS:
            raise StructureError(f"{species.symbol} is not an element")
        if not (math.isfinite(amount) and 0 < amount <= MAX_AMOUNT):
            raise StructureError(f"the amount of {species.symbol} is {amount:g}")
        if getattr(species, "name", "") in ("D", "T"):
            notes = (*notes, ISOTOPE_NOTE)
        amounts[ATOMIC_NUMBERS[species.symbol]] += amount
    if not amounts:
        raise StructureError("it has no atoms")
    return Material.from_amounts(amounts, notes)


@lru_cache(maxsize=4096)  # a table repeats a formula for each temperature
def _parsed(text: str) -> Material:
    from pymatgen.core import Composition  # slow to import, and structures do not need it

    text = _plain(text)
    notes = tuple(f"the phase {x.strip(' -')} is ignored" for x in _PHASE.findall(text))
    text = _PHASE.sub("", text)
    _check_symbols(text)
    for pattern, reason in _REFUSED.items():
        if re.search(pattern, text):
            raise StructureError(reason)
    parts = [_PART.fullmatch(part) for part in text.replace(" ", "").split("·")]
    if not all(parts):
        raise StructureError(
            "write element symbols, each with its capital letter and its amount, as in Al(NiB)2"
        )
    try:
        first, *others = (Composition(x[2]) * float(x[1] or 1) for x in parts if x)
    except ValueError:
        raise StructureError("its brackets are empty, or do not pair up") from None
    return material_from_composition(sum(others, first), notes)


def _plain(text: str) -> str:
    """Return the text with ASCII digits, round brackets, decimal amounts and · between parts."""
    if re.search("[⁰¹²³⁴-⁹⁺⁻]", text):
        raise StructureError("it has a superscript; leave out charges and mass numbers")
    text = re.sub("[¼-¾⅐-⅞]", r" \g<0> ", text)  # or NFKC would make 1½ into 11/2
    text = unicodedata.normalize("NFKC", _MARKUP.sub(lambda match: match[1] or "", text))
    text = " ".join(text.translate(str.maketrans("[]{}‐‑–—−", "()()-----")).split())
    text = re.sub(r"(?<=\d),(?=\d)", ".", text)
    text = re.sub(r"(\.\d+), ?(?=[A-Z][a-z]?\d*\.\d)", r"\1", text)  # (Mg0.9,Fe0.1)
    text = _RATIO.sub(lambda match: f"{int(match[1]) / int(match[2]):.15f}", text)
    return _ADDUCT_DOTS.sub("·", text)


def _check_symbols(text: str) -> None:
    """Raise a StructureError unless each word with a capital letter is an element's symbol."""
    for word in re.findall(r"[A-Z][a-z]*", text):
        if word in ATOMIC_NUMBERS or word == "D":
            continue
        if word[:-1] in ATOMIC_NUMBERS and word[-1] in "xyz":
            raise StructureError("it has a variable; write the amounts as numbers")
        raise StructureError(f"{word} is not an element")
