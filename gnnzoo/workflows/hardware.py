"""The machine that a result was measured on."""

import os
import platform
from typing import Any

import torch

from gnnzoo.nn.cpu import processor_name


def hardware(device: torch.device | None = None) -> dict[str, Any]:
    on_gpu = device is not None and device.type == "cuda"
    return {
        "cpu": processor_name(),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "cores": os.cpu_count(),
        "gpu": torch.cuda.get_device_name(device) if on_gpu else None,
        "system": f"{platform.system()} {platform.machine()}",
    }
