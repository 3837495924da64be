"""The sentences that tell a user when a baseline did as well as the trained model."""

from gnnzoo.runs.records import CROSS_VALIDATION, PARENT, QUICK_TREES, Metrics, Scores
from gnnzoo.targets.target import Target

ADVICE = {
    QUICK_TREES: "The model named trees may serve you better, and trains faster.",
    PARENT: "Fine-tuning has not helped; the parent may serve you better.",
}
SUBJECTS = {QUICK_TREES: "Quick trees", PARENT: "The parent, as it was,"}

# A target is judged on the first of these that has its labels.
JUDGED_ON = {
    CROSS_VALIDATION: "folds' test rows",
    "test": "test rows",
    "validation": "validation rows",
}


def run_verdicts(metrics: Metrics) -> list[str]:
    """Return a warning for each target and baseline whose score is as good as the model's."""
    verdicts = []
    for target in metrics.targets:
        found = {part: metrics.scores.get(part, {}).get(target.name) for part in JUDGED_ON}
        if scored := [(x, JUDGED_ON[part]) for part, x in found.items() if x and x.count]:
            verdicts += _verdicts(target, *scored[0])
    return verdicts


def _verdicts(target: Target, scores: Scores, rows_name: str) -> list[str]:
    kind, verdicts = target.kind, []
    for name, baseline in scores.baselines.items():
        found = [getattr(each, kind.metric, None) for each in (baseline, scores)]
        if None in found or baseline.count != scores.count or name not in SUBJECTS:
            continue
        theirs, ours = (float(f"{value:.3g}") for value in found)  # closer than that is a tie
        if theirs >= ours if kind.higher_is_better else theirs <= ours:
            outcome = "did as well as" if theirs == ours else "beat"
            verdicts.append(
                f"{SUBJECTS[name]} {outcome} this model on the {rows_name}: the "
                f"{kind.metric_label} is {theirs:g} against {ours:g}, over {scores.count:,} "
                f"values. {ADVICE[name]}"
            )
    return verdicts
