"""`reproduce.py`: the script of a submission, which runs its tasks again with the same settings."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from string import Template
from typing import Any

from gnnzoo.files import write_text
from gnnzoo.models.registry import FOREST
from gnnzoo.runs import forest
from gnnzoo.runs.records import Summary
from gnnzoo.train.config_files import flatten

SCRIPT_FILE = "reproduce.py"
# These suit the machine that ran the entry, and may not exist on a reviewer's.
_MACHINE_KEYS = ("train.accelerator", "train.devices", "train.nodes", "train.logger")
_SCRIPT = Template('''"""Train and score this Matbench entry again: python reproduce.py [TASK]...

Install the requirements in info.json first. The scores are the same on the same CPU. Elsewhere
they may differ as much as those of another seed do. The same command resumes.
"""

import argparse

import gnnzoo

# The settings that all tasks of a model share.
SETTINGS = $settings

# Each task's model, any parent that it was fine-tuned from, its own settings and its score.
TASKS = $tasks


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help="by default, all of the entry's")
    parser.add_argument("--data-dir", help="read matbench_<task>.json.gz here; no download")
    parser.add_argument("--out", default="reproduced", help="the folder for the results")
    parser.add_argument("--plugin", action="append", default=[], help="an architecture's file")
    parser.add_argument("--from", dest="parent", help="the parent's file, if gnnzoo lacks it")
    parser.add_argument("--jobs", type=int, help="folds at once; by default, one a core")
    options = parser.parse_args()
    if not set(options.tasks) <= set(TASKS):
        parser.error(f"this entry has the tasks {', '.join(TASKS)}")
    for plugin in options.plugin:
        gnnzoo.load_plugin(plugin)
    for name in options.tasks or TASKS:
        task = TASKS[name]
        summaries = gnnzoo.benchmark(
            name,
            task["model"],
            parent=task["parent"] and (options.parent or task["parent"]),
            settings=SETTINGS[task["model"]] | task["settings"],
            data_dir=options.data_dir,
            out=options.out,
            jobs=options.jobs,
        )
        print(f"{name}: {summaries[name]['score']:.6g}; submitted: {task['score']:.6g}")


if __name__ == "__main__":
    main()
''')


def run_settings(model: str, config: dict[str, Any]) -> dict[str, Any]:
    """Return the dotted settings that give a model this stored config, on any machine."""
    settings = flatten(config)
    if model == FOREST:
        settings["train.seed"] = settings.get("model.seed", 0)
        return {key: value for key, value in settings.items() if key in forest.KEYS}
    return {key: value for key, value in settings.items() if key not in _MACHINE_KEYS}


def write_script(out: Path, summaries: Iterable[Summary]) -> None:
    """Write the script that runs these tasks again into the folder `out`."""
    runs = [(summary, run_settings(summary.model, summary.config)) for summary in summaries]
    shared: dict[str, dict[str, Any]] = {}
    for summary, settings in runs:
        so_far = shared.get(summary.model, settings)
        shared[summary.model] = dict(item for item in so_far.items() if item in settings.items())
    tasks = {
        summary.task: {
            "model": summary.model,
            "parent": summary.pretrained,
            "settings": {k: v for k, v in settings.items() if k not in shared[summary.model]},
            "score": summary.score,
        }
        for summary, settings in runs
    }
    # Only literals are filled in, so no text of a user's can become code.
    text = _SCRIPT.substitute(settings=_literal(shared), tasks=_literal(tasks))
    write_text(out / SCRIPT_FILE, _checksum_line(text.encode()).decode() + text)


def is_our_script(path: Path) -> bool:
    """Return whether this is a script as gnnzoo wrote it. Its first line is its checksum."""
    first, end, rest = path.read_bytes().partition(b"\n")
    return first + end == _checksum_line(rest)


def _checksum_line(text: bytes) -> bytes:
    return f"# Written by gnnzoo bench; sha256 {hashlib.sha256(text).hexdigest()}\n".encode()


def _literal(entries: dict[str, dict[str, Any]]) -> str:
    """Return Python source for a dict of dicts, with a line for each inner value."""
    lines = ["{"]
    for name, entry in entries.items():
        values = (f"        {key!r}: {value!r}," for key, value in entry.items())
        lines += [f"    {name!r}: {{", *values, "    },"]
    return "\n".join([*lines, "}"])
