"""Results folders written without training, so that every number in them is known."""

import base64
import json
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
from matplotlib.text import Text

from gnnzoo.files import write_json
from gnnzoo.tables.writing import save_csv
from gnnzoo.targets.target import Target

GAP = Target(name="gap", unit="eV")
HOSTILE_IDS = [
    "<script>document.title='run'</script>",
    '"><img src=x onerror="document.title=1">',
    "=1+1",
    "007",
    "NA",
    "{{ 7*7 }} 漢字 😀",
]


def write_run(folder, labels, predicted, splits, target=GAP, columns=(), **metrics):
    """`predicted` holds probabilities for classes. `columns` adds or replaces columns."""
    labels, predicted, splits = (
        np.array(labels, float),
        np.array(predicted, float),
        np.array(splits),
    )
    name, count = target.name, len(labels)
    table = {"id": [f"s{row}" for row in range(count)], "formula": ["Na1 Cl1"] * count}
    if target.classes:
        names = np.array(target.classes)
        table |= {name: names[predicted.argmax(1)], f"{name}_label": names[labels.astype(int)]}
        table |= {f"p({name}={key})": predicted[:, k] for k, key in enumerate(target.classes)}
    else:
        table |= {name: predicted, f"{name}_label": labels}
    table |= {"split": splits, **dict(columns)}
    save_csv(folder / "predictions.csv", list(table), [table])
    ids = list(dict.fromkeys(table["id"]))
    plane = {"id": ids, "x": np.arange(len(ids)) * 0.1, "y": np.sin(np.arange(len(ids)))}
    save_csv(folder / "embedding_map.csv", list(plane), [plane])
    history = {"epoch": [1, 2, 3], "train_loss": [0.9, 0.5, 0.4], "val_loss": [1.0, 0.7, 0.6]}
    save_csv(folder / "history.csv", list(history), [history])
    chosen = {part: (splits == part) & ~np.isnan(labels) for part in dict.fromkeys(splits.tolist())}
    score = (target if target.classes else Target(name=name, unit=target.unit)).kind.score
    document = {
        "format_version": 1,
        "model": "cgcnn",
        "data": {"name": "salts"},
        "seconds": 1.0,
        "targets": [target.model_dump(mode="json")],
        "scores": {p: {name: score(labels[r], predicted[r])} for p, r in chosen.items()},
    }
    write_json(folder / "metrics.json", document | metrics)
    return folder


def small_run(folder, **options):
    """The training median is 2, and the test errors are 0.5 and -2."""
    splits = ["train"] * 3 + ["test"] * 2
    return write_run(folder, [1, 2, 9, 3, 6], [1, 2, 9, 3.5, 4], splits, **options)


def write_task(folder, task="phonons", rows=1265, with_folds=True, **summary):
    """Folds 0 and 2, each a `small_run`. A published result comes without them."""
    for fold in (0, 2) if with_folds else ():
        small_run(folder / f"fold_{fold}", target=Target(name="last phdos peak", unit="1/cm"))
    folds = [{"fold": k, "score": 1.25, "scores": {"mae": 1.25}, "seconds": 1.0} for k in (0, 2)]
    document = {
        "format_version": 1,
        "task": task,
        "model": "cgcnn",
        "official_data": True,
        "rows": rows,
        "scored_on": "test",
        "score": 1.25,
        "folds": folds,
        "config": {"train": {"epochs": 3}},
    }
    write_json(folder / "summary.json", document | summary)
    predictions = {"id": ["a", "b"], "fold": [0, 2], "prediction": [3.5, 4.0]}
    save_csv(folder / "predictions.csv", list(predictions), [predictions])
    return folder


def edit_json(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text) if text.get_text()]


class Page(HTMLParser):
    """A report's tags, text and table rows, and the texts of its pictures by their titles."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.rows, self.pictures = set(), "", [], {}
        self._in_cell = False
        self.feed(html if isinstance(html, str) else html.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self._in_cell = True
            self.rows[-1].append("")
        if tag == "img":
            found = dict(attributes)
            drawing = ElementTree.fromstring(base64.b64decode(found["src"].partition(",")[2]))
            self.pictures[found["alt"]] = [t.text for t in drawing.findall(".//{*}text")]

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self.text += data
        if self._in_cell:
            self.rows[-1][-1] += data

    def row(self, start):
        """The first row whose first cell begins so, by the names in its table's header."""
        index = next(k for k, row in enumerate(self.rows) if row[0].startswith(start))
        headers = ("Rows", "Run", "Entry", "Id", "Type", "")
        header = next(row for row in reversed(self.rows[:index]) if row[0] in headers)
        return dict(zip(header, self.rows[index], strict=True))
