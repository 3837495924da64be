import ast
import inspect
import re
from pathlib import Path

import jedi
import pytest

import gnnzoo
from scripts.make_api_page import MODULES, PAGE, page, public_members, public_names

SOURCE = Path(gnnzoo.__file__).parent
ROOTS = (SOURCE, SOURCE.parent)
PUBLIC = {name: item for module in MODULES for name, item in public_names(module).items()}


def test_the_api_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), "run python -m scripts.make_api_page"


@pytest.mark.parametrize("name", PUBLIC)
def test_every_argument_of_a_public_name_is_explained(name):
    item = PUBLIC[name]
    documented = {name: (item, item.__doc__)}
    if inspect.isclass(item):
        own = vars(item).get("__init__")
        written = own and inspect.unwrap(own).__code__.co_filename.endswith(".py")
        documented = {name: (own, item.__doc__ + (own.__doc__ or ""))} if written else {}
        if item is gnnzoo.Predictor:
            documented = {key: (call, call.__doc__) for key, call in public_members(item).items()}
    missing = [
        f"{key}({argument})"
        for key, (function, text) in documented.items()
        for argument in inspect.signature(function).parameters
        if argument not in ("self", "cls") and not re.search(rf"\b{argument}\b", text)
    ]
    assert item.__doc__
    assert not missing


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("gnnzoo.", {"load", "fit", "register"}), ("gnnzoo.load('x').", {"predict", "save", "card"})],
)
def test_an_editor_completes_the_api(typed, offered):
    script = jedi.Script(f"import gnnzoo\n{typed}", project=jedi.Project(SOURCE.parent))
    assert offered <= {completion.name for completion in script.complete()}
    assert (SOURCE / "py.typed").exists()


def test_no_message_names_only_a_flag():
    """Python callers see these too. `errors.option` names both, and a whole command is fine."""
    found, explained = [], "gnnzoo[ .]|in Python|^srun |^torchrun |ask Slurm"
    for path in SOURCE.rglob("*.py"):
        if "cli" in path.relative_to(SOURCE).parts:
            continue
        for text in messages(ast.parse(path.read_text(encoding="utf-8"))):
            if re.search(r"[\s(`]--[a-z]", text) and not re.search(explained, text):
                found.append(f"{path.relative_to(SOURCE)}: {text}")
    assert not found


def messages(node):
    """The strings under a node, but for docstrings and the arguments of `option`."""
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "option":
        return
    if isinstance(node, ast.JoinedStr):
        yield "{}".join(part.value for part in node.values if isinstance(part, ast.Constant))
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from messages(child)


@pytest.mark.parametrize("page", sorted(PAGE.parent.glob("*.md")), ids=lambda page: page.name)
def test_the_manual_names_only_files_that_exist(page):
    text = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)
    sources = re.findall(r"`([a-z_]+/[a-z_/]+\.py)`", text)
    assert [name for name in sources if not any((f / name).exists() for f in ROOTS)] == []
    links = re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
