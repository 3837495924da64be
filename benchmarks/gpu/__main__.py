"""Check that all of gnnzoo works on a GPU and agrees with the CPU, and time it there."""

import argparse
import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch

from benchmarks.gpu import checks, timing
from benchmarks.gpu.cases import SIZES, Size, all_cases
from benchmarks.gpu.jobs import Job, Row, carry_out
from gnnzoo.files import write_json
from gnnzoo.predictor.card import library_versions
from gnnzoo.runs.run import hardware
from gnnzoo.train.devices import visible_gpus

RESERVE = 30  # seconds for the imports before `main`, and for stopping
TIMINGS_SHARE = 0.35  # of the time, which the checks must leave


def check_jobs(size: Size, device: str, precisions: Sequence[str]) -> Iterator[Job]:
    """Yield the checks. Those in float32 come first, in case the time runs out."""
    commands = {"fit": checks.check_fit, "predict": checks.check_predict}
    commands["relax"] = checks.check_relax
    if device == "cuda" and visible_gpus() > 1:
        commands["DDP on two GPUs"] = checks.check_two_gpus
    for name, check in commands.items():
        yield Job({"check": name, "precision": "32-true"}, partial(check, device))
    cases = list(all_cases())
    for precision in precisions:
        for case in cases:
            work = partial(checks.check_case, case, size, device, precision)
            yield Job({"check": case.name, "precision": precision}, work)


def timing_jobs(size: Size, device: str, precisions: Sequence[str]) -> Iterator[Job]:
    """Yield the timings, with the CPU's slow ones last."""

    def job(work: str, on: str, function: Callable, *arguments: object) -> Job:
        row = dict(zip(("batch_size", "precision"), arguments, strict=False))
        return Job({"work": work, "device": on, **row}, partial(function, size, on, *arguments))

    for batch_size in size.batch_sizes:
        for precision in precisions:
            yield job("training", device, timing.time_training, batch_size, precision)
        yield job("training, streamed", device, timing.time_training, batch_size, "32-true", True)
        yield job("a plain PyG loop", device, timing.time_plain_loop, batch_size)
    yield job("prediction", device, timing.time_prediction)
    if device != "cpu":
        yield job("prediction", "cpu", timing.time_prediction)
        for batch_size in size.batch_sizes:
            yield job("training", "cpu", timing.time_training, batch_size, "32-true")


def judged(row: Row) -> Row:
    """Return a check's row, marked as failed if the device differs too much from the CPU."""
    figures = row.get("figures", {})
    if names := checks.too_large(figures, row["precision"]):
        found = " and ".join(f"the {name} by {figures[name]:.2g}" for name in names)
        finite = {name: x for name, x in figures.items() if math.isfinite(x)}  # JSON has no others
        return row | {"status": "failed", "reason": f"off the CPU: {found}", "figures": finite}
    return row


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    """Return the command's options."""
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--size", choices=SIZES, default="full")
    parser.add_argument("--precisions", nargs="+", choices=checks.PRECISIONS)
    parser.add_argument("--only", default="", metavar="TEXT", help="in a check's or timing's name")
    parser.add_argument("--minutes", type=float, default=8, help="the limit of the whole command")
    parser.add_argument("--out", type=Path, default=Path("runs", "gpu.json"))
    options = parser.parse_args(arguments)
    if options.device == "cuda" and not visible_gpus():
        parser.error("torch sees no GPU; to try the command anyway, add --device cpu --size tiny")
    if not options.precisions:  # on a CPU, float32 is the reference, and float16 means bfloat16
        options.precisions = checks.PRECISIONS if options.device == "cuda" else ["bf16-mixed"]
    return options


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the checks and the timings, write the result, and return 1 unless all went well."""
    options, start = parse(arguments), time.monotonic()
    size, seconds = SIZES[options.size], 60 * options.minutes - RESERVE
    plan = size, options.device, options.precisions
    result = {
        "device": options.device,
        "size": options.size,
        "only": options.only,
        "timed_structures": size.timed_rows,
        "hardware": hardware(torch.cuda.get_device_name() if options.device == "cuda" else None),
        "versions": library_versions() | {"cuda": torch.version.cuda},
        "checks": [],
        "timings": [],
    }
    jobs = [
        job._replace(deadline=start + share * seconds)
        for make_jobs, share in [(check_jobs, 1 - TIMINGS_SHARE), (timing_jobs, 1)]
        for job in make_jobs(*plan)
        if options.only in _name(job.row)
    ]
    options.out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as cache, patch.dict(os.environ, GNNZOO_CACHE=cache):
        for row in carry_out(jobs):
            if "check" in row:
                row = judged(row)
            result["checks" if "check" in row else "timings"].append(row)
            result["seconds"] = round(time.monotonic() - start)
            write_json(options.out, result)  # at once, in case the command is stopped
            print(_line(row), flush=True)
    statuses = [row["status"] for row in result["checks"] + result["timings"]]
    print(", ".join(f"{statuses.count(x)} {x}" for x in sorted(set(statuses))) or "nothing matches")
    print(f"To publish the result: python -m benchmarks.publish {options.out}")
    return 0 if statuses and set(statuses) <= {"passed", "skipped"} else 1


def _name(row: Row) -> str:
    keys = ("check", "work", "device", "batch_size", "precision")
    return ", ".join(str(row[key]) for key in keys if key in row)


def _line(row: Row) -> str:
    figures = ", ".join(f"{name} {x:.3g}" for name, x in row.get("figures", {}).items())
    return f"{row['status']}: {_name(row)}: {row.get('reason', figures)}"


if __name__ == "__main__":
    sys.exit(main())
