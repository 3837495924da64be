"""The former home of `Source`, until nothing imports it from here."""

from gnnzoo.tables.source import PairRows, Source

__all__ = ["PairRows", "Source"]
