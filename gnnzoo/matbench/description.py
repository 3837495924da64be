"""What a submission says in words: the algorithm, how its settings were chosen, and its limits."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from gnnzoo.matbench.script import run_settings
from gnnzoo.matbench.tasks import Task
from gnnzoo.models.registry import BUILT_IN, FOREST, TREES, get_architecture
from gnnzoo.runs.forest import ForestConfig
from gnnzoo.runs.records import Summary
from gnnzoo.train.config_files import format_assignments
from gnnzoo.train.configure import resolve_config

MATBENCH_REFERENCE = (
    "@article{Dunn2020, author={Dunn, Alexander and Wang, Qi and Ganose, Alex and Dopp, Daniel and "
    "Jain, Anubhav}, title={Benchmarking materials property prediction methods: the Matbench test "
    "set and Automatminer reference algorithm}, journal={npj Computational Materials}, volume={6}, "
    "pages={138}, year={2020}, doi={10.1038/s41524-020-00406-3}}"
)
_ON_VALIDATION_ROWS = (
    "were fixed before its test folds ran. They were chosen on rows held out of {}, and not inside "
    "each fold, so those rows include test rows of other folds."
)
# The board's reviewers ask this. Each text follows "gnnzoo's default settings for MODEL".
HOW_CHOSEN = {
    "origami": _ON_VALIDATION_ROWS.format(
        "the training rows of fold 0 (and, for phonons, fold 1) of the six smaller structure tasks"
    )
    + " The test scores of an earlier, smaller version of the network were known at the time. The "
    "settings for the three large tasks are those of a pretrained model of the same crystals, "
    "whose held-out scores were known.",
    TREES: (
        "were chosen beforehand on other data, except for two details. Those data are the "
        "Materials Project's PBE gaps, which overlap mp_gap, and measured formation enthalpies. "
        "The design was guided by the published descriptions of leading entries, and by an earlier "
        "prototype's five-fold test scores on the four formula tasks. After a first run of steels "
        "had scored 80.3 on its test folds, the averaging of the extra trees became a choice made "
        "inside each fold, and the trees on fractions were set to try half of the columns at a "
        "split. Both changes rest on cross-validations inside steels' training folds, which hold "
        "test rows of other folds. No row of the other three formula tasks was used for tuning."
    ),
    **dict.fromkeys(("cgcnn", "graphconv", "schnet"), _ON_VALIDATION_ROWS.format("training folds")),
    **dict.fromkeys(("alignn", "cartnet", "cogn", "dimenetpp", FOREST, "megnet"), "are untuned."),
    **dict.fromkeys(
        ("crabnet", "roost"),
        _ON_VALIDATION_ROWS.format("the training rows of expt_gap's fold 0")
        + " Only the element vectors were compared; the rest is untuned.",
    ),
}

_DESCRIPTIONS = {  # any other built-in model is described by the first line of its docstring
    "origami": (
        "A graph network with gated messages between each atom and its nearest neighbours, whose "
        "edges fade out smoothly, and with angles from spherical harmonics. Its size, recipe "
        "and number of averaged networks follow from the number of rows by a fixed rule."
    ),
    FOREST: "A random forest on matminer's descriptors.",
    TREES: (
        "Extra trees and boosted trees on descriptors of the formula, and of any structure: "
        "matminer's Magpie statistics, fractions, orbital, ionic and alloy terms, charge balances "
        "and electron counts. Where the data hold few elements, extra trees on the fractions alone "
        "join them. The blend's weights come from a cross-validation inside each training fold."
    ),
}


def algorithm_name(summaries: Mapping[Task, Summary]) -> str:
    """Return the entry's models as one word, such as "origami+trees"."""
    return "+".join(_tasks_by_model(summaries))


def algorithm_text(summaries: Mapping[Task, Summary]) -> str:
    """Return a few sentences on which model ran which tasks, for `algorithm_long`."""
    sentences = []
    for model, tasks in _tasks_by_model(summaries).items():
        sentences.append(f"gnnzoo's model {model} ran {_names(tasks)}.")
        if model in _DESCRIPTIONS:
            sentences.append(_DESCRIPTIONS[model])
        elif model in BUILT_IN:
            sentences.append((get_architecture(model).__doc__ or "").partition("\n")[0])
    return " ".join([*sentences, "Each fold's parameters hold the whole config."])


def entry_notes(summaries: Mapping[Task, Summary]) -> str:
    """Return the entry's notes: how its settings were chosen, and what qualifies each score."""
    notes = []
    for model, tasks in _tasks_by_model(summaries).items():
        if model not in HOW_CHOSEN:
            notes.append(f"gnnzoo does not know how the settings of {model} were chosen.")
            continue
        notes.append(f"gnnzoo's default settings for {model} {HOW_CHOSEN[model]}")
        by_change = defaultdict(list)
        for task in tasks:
            if changed := _changed_settings(task, summaries[task]):
                by_change[format_assignments(changed)].append(task)
        notes += [
            f"{_names(group)}: run with {text} in place of those defaults; gnnzoo does not know "
            "how that was chosen."
            for text, group in by_change.items()
        ]
    notes += [note for task, summary in summaries.items() for note in _task_notes(task, summary)]
    return " ".join(notes)


def _tasks_by_model(summaries: Mapping[Task, Summary]) -> dict[str, list[Task]]:
    tasks = defaultdict(list)
    for task, summary in summaries.items():
        tasks[summary.model].append(task)
    return tasks


def _names(tasks: list[Task]) -> str:
    return ", ".join(task.name for task in tasks)


def _changed_settings(task: Task, summary: Summary) -> dict[str, Any]:
    """Return the settings of a built-in model's run that are not its defaults for the task."""
    model, no_validation = summary.model, {"split.validation": 0}
    config = (
        ForestConfig.from_settings(no_validation)
        if model == FOREST
        else resolve_config(
            model, no_validation | {"split.test": 0}, formulas=not task.has_structures
        )
    )
    defaults = run_settings(model, config.sized_for(summary.rows).model_dump(mode="json"))
    used = run_settings(model, summary.config)
    return {key: value for key, value in used.items() if value != defaults.get(key)}


def _task_notes(task: Task, summary: Summary) -> Iterator[str]:
    if summary.pretrained:
        yield f"{task.name}: fine-tuned from {summary.pretrained}."
    if summary.members > 1:
        yield (
            f"{task.name}: the mean of {summary.members} networks, of which the first alone "
            f"scores {summary.one_member_score:.4g}."
        )
    if summary.seeds:
        yield (
            f"{task.name}: these predictions are of the first of {len(summary.seeds)} seeds, whose "
            f"mean score is {summary.mean:.4g} with a standard deviation of {summary.spread:.2g}."
        )
    if not summary.official_data:
        yield f"{task.name}: UNOFFICIAL data, not valid for the leaderboard."
