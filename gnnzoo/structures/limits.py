"""To be deleted: `check_site_count` is in `checks`."""

from gnnzoo.structures.checks import check_site_count

__all__ = ["check_site_count"]
