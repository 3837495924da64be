"""A PyTorch Geometric model zoo for materials."""

from importlib import import_module
from typing import Any

__version__ = "0.4.0"

# Resolved on first use, so that `gnnzoo --help` imports no torch and `load` no Lightning.
_HOMES = {
    "Encoder": "models.encoder",
    "Features": "models.encoder",
    "GnnzooError": "errors",
    "Graph": "models.encoder",
    "GraphDataModule": "train.datamodule",
    "GraphSpec": "graph.spec",
    "Predictor": "predictor.predictor",
    "PropertyModule": "train.module",
    "Readout": "models.encoder",
    "StructureDataset": "data.dataset",
    "Target": "targets.target",
    "architectures": "models.registry",
    "benchmark": "workflows.benchmark",
    "calibrate": "train.calibration",
    "check": "testing.checks",
    "configure": "train.configure",
    "create": "train.creation",
    "evaluate": "workflows.evaluate",
    "fetch_mp": "data.materials_project.fetch",
    "fit": "workflows.fit",
    "import_cgcnn": "workflows.import_cgcnn",
    "load": "predictor.predictor",
    "load_plugin": "models.registry",
    "md": "workflows.md",
    "predict": "workflows.predict",
    "pretrained": "predictor.locating",
    "read_structures": "formats.objects",
    "register": "models.registry",
    "relax": "workflows.relax",
    "show": "workflows.show",
    "sweep": "workflows.sweep",
    "write_report": "report.page",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gnnzoo' has no attribute {name!r}")
    return getattr(import_module(f"gnnzoo.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
