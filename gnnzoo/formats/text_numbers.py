"""Numbers as simulation codes print them."""

from collections.abc import Iterable


def to_float(word: str) -> float:
    """Also reads Fortran's `1.5D-3`. Raises ValueError."""
    try:
        return float(word)
    except ValueError:
        return float(word.lower().replace("d", "e"))


def leading_numbers(words: Iterable[str]) -> list[float]:
    """The numbers up to the first word that is none."""
    numbers = []
    for word in words:
        try:
            numbers.append(to_float(word))
        except ValueError:
            break
    return numbers
