"""A PyTorch Geometric model zoo for materials. The public names are listed in `__init__.pyi`."""

import lazy_loader

__version__ = "0.4.0"

# Resolved on first use, so that `gnnzoo --help` imports no torch and `load` no Lightning.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
