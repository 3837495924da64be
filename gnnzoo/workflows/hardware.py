"""The machine that a result was measured on."""

import os
import platform
from pathlib import Path
from typing import Any

import torch


def hardware(device: torch.device | None = None) -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    on_gpu = device is not None and device.type == "cuda"
    return {
        "cpu": names[0] if names else platform.processor(),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "cores": os.cpu_count(),
        "gpu": torch.cuda.get_device_name(device) if on_gpu else None,
        "system": f"{platform.system()} {platform.machine()}",
    }
