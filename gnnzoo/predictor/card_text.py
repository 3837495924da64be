"""A model's card for people to read, as Markdown."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gnnzoo.elements import SYMBOLS
from gnnzoo.models.registry import TREES
from gnnzoo.predictor.card import Card
from gnnzoo.predictor.domain import PLURALS, Domain
from gnnzoo.targets.target import Target

SCORE_HEADINGS = {
    "count": "Values",
    "mae": "MAE",
    "isotropic_mae": "MAE of a third of the trace",
    "traceless_ratio": "Traceless error, against an isotropic guess's",
    "unit": "Unit",
    "mae_log10": "MAE of log10",
    "log_mae": "Mean ln(MAE)",
    "roc_auc": "ROC-AUC",
    "accuracy": "Accuracy",
    "coverage": "In the 90% interval",
    "interval_width": "Its mean width",
}


def card_text(card: Card) -> str:
    """Return the card as a Markdown list of facts, with a table of its scores."""
    about = dict(card.about)
    summary = about.pop("summary", None)
    arguments = ", ".join(f"{key} {value}" for key, value in card.arguments.items())
    rows, has_trees = card.split.get("rows", {}), card.architecture == TREES
    counts = ", ".join(f"{count:,} {part}" for part, count in rows.items() if count)
    facts = {
        "predicts": "; ".join(map(_target_text, card.outputs)),
        "further inputs": "; ".join(each.description for each in card.inputs),
        "network": "" if has_trees else f"{card.architecture} ({arguments})",
        "trees": f"extra and boosted, on descriptors ({arguments})" if has_trees else "",
        "members": f"the mean of {card.members} networks" if card.members > 1 else "",
        "fine-tuned from": card.parent,
        "elements": _elements_text(card.elements),
        "domain": _domain_text(card.domain) if card.domain else "",
        "refuses": _refusal_text(card),
        "fractions": _fractions_text(card.fractions),
        "rows" if card.inputs else "formulas" if card.graph.composition else "structures": counts,
        "data": card.data.get("name"),
        **about,
    }
    if "retrain" in facts:
        facts["retrain"] = f"`{facts['retrain']}`"
    listing = "".join(f"- **{key.capitalize()}:** {text}\n" for key, text in facts.items() if text)
    opening = f"{summary}\n" if summary else ""
    return "\n".join(filter(None, [opening, listing, _scores_text(card)]))


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table with these cells."""
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _target_text(target: Target) -> str:
    return ", ".join([f"`{target.name}`", *target.kind.description])


def _elements_text(elements: Sequence[str]) -> str:
    if len(elements) < 20:
        return ", ".join(elements)
    span = SYMBOLS[SYMBOLS.index(elements[0]) : SYMBOLS.index(elements[-1]) + 1]
    gaps = ", ".join(symbol for symbol in span if symbol not in elements)
    return f"{elements[0]} to {elements[-1]}" + (f", except {gaps}" if gaps else "")


def _domain_text(domain: Domain) -> str:
    volume = domain.volume
    parts = [
        " and ".join(PLURALS[count] for count in reversed(domain.dimensions)),
        "lone atoms" if domain.lone_atoms else "",
        f"{volume[0]:g} to {volume[1]:g} times their elements' volume" if volume else "",
        "contacts of {:g} to {:g} bond lengths".format(*domain.contacts),
        f"coordination up to {domain.coordination:g}",
        f"charge {', '.join(map(str, domain.charges))}" if domain.charges else "",
    ]
    return "; ".join(part for part in parts if part)


def _refusal_text(card: Card) -> str:
    if card.false_zeros:
        groups = " with ".join("/".join(group) for group in card.false_zeros)
        return f"compounds of {groups} whose interval reaches 0"
    return "crystals that `is-metal` is sure are metals" if card.insulators_only else ""


def _fractions_text(limits: Mapping[str, tuple[float, float]]) -> str:
    if len(limits) >= 20:
        return f"limited for {len(limits)} elements, as `card.fractions` lists"
    return ", ".join(f"{symbol} {low:g} to {high:g}" for symbol, (low, high) in limits.items())


def _scores_text(card: Card) -> str:
    names = [target.name for target in card.outputs]
    rows: dict[str, Mapping[str, Any]] = {}
    for part, by_target in card.scores.items():
        for name in (name for name in names if name in by_target):
            title = part if len(names) == 1 else f"{part}, {name}"
            rows[title] = by_target[name]
            rows |= {f"{part}, {k}": x for k, x in by_target[name].get("types", {}).items()}
            rows |= {f"{title} ({k})": x for k, x in by_target[name].get("baselines", {}).items()}
    keys = [key for key in SCORE_HEADINGS if any(row.get(key) for row in rows.values())]
    cells = [[part, *(_cell(key, row.get(key)) for key in keys)] for part, row in rows.items()]
    return markdown_table(["Rows", *(SCORE_HEADINGS[key] for key in keys)], cells) if rows else ""


def _cell(key: str, value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return format(value, {"count": ",", "coverage": ".1%", "accuracy": ".1%"}.get(key, "#.3g"))
