"""Write docs/api.md from the docstrings of the public names: python -m scripts.make_api_page"""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
MODULES = ("gnnzoo", "gnnzoo.nn", "gnnzoo.report.figures", "gnnzoo.report.dynamics")
INNER_BASES = ("Member", "Network")  # of `Predictor`; only training calls their methods
# What the functions return or raise, and other names that the manual shows.
OTHERS = (
    "gnnzoo.data.materials_project.fetch.FetchResult",
    "gnnzoo.predictor.card.Card",
    "gnnzoo.predictor.heads.register_head",
    "gnnzoo.report.screening.stability_figure",
    "gnnzoo.runs.results.RunResults",
    "gnnzoo.targets.target.register_kind",
    "gnnzoo.testing.checks.Result",
    "gnnzoo.workflows.md.BlowUpError",
    "gnnzoo.workflows.md.Dynamics",
    "gnnzoo.workflows.relax.Relaxation",
    "gnnzoo.workflows.show.inspect",
    "gnnzoo.workflows.show.Inspection",
    "gnnzoo.workflows.sweep.SweepResult",
)
SPACE = "\0"  # one at which no line may break
INTRODUCTION = """# Python API

Every public name, with its docstring. `python -m scripts.make_api_page` writes this page.
"""
SECTION = re.compile(
    r"^(Args|Attributes|Returns|Yields|Raises|Examples?):\n((?:    .*\n|\n)+)", re.M
)


def public_names(module: str) -> dict[str, Any]:
    """Return the functions and classes in a module's `__all__`, by their full names."""
    imported = import_module(module)
    found = {f"{module}.{name}": getattr(imported, name) for name in imported.__all__}
    return {name: found[name] for name in sorted(found, key=str.lower) if callable(found[name])}


def public_members(cls: type) -> dict[str, Any]:
    """Return the documented methods and properties that gnnzoo's own classes give `cls`."""
    members = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("gnnzoo.") and base.__name__ not in INNER_BASES:
            members |= {name: _function(member) for name, member in vars(base).items()}
    return {
        name: member
        for name, member in members.items()
        if not name.startswith("_") and inspect.isfunction(member) and member.__doc__
    }


def signature(name: str, item: Any) -> str:
    """Return the call's form as the source spells it, which no library's version changes."""
    function = vars(item).get("__init__") if inspect.isclass(item) else item
    function = inspect.unwrap(function) if function else None
    if not function or not function.__code__.co_filename.endswith(".py"):
        return _fields(name, item)
    node = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    returned = f" -> {ast.unparse(node.returns)}" if node.returns and item is function else ""
    if any(ast.unparse(mark).endswith("property") for mark in node.decorator_list):
        return name + returned.replace(" ->", ":")
    arguments = [text for text in _arguments(node.args) if text not in ("self", "cls")]
    call = f"{name}({', '.join(text.replace(' ', SPACE) for text in arguments)})"
    lines = textwrap.fill(call + returned.replace(" ", SPACE), 100, subsequent_indent="    ")
    return lines.replace(SPACE, " ")


def description(item: Any) -> str:
    """Return a docstring as Markdown, with a list for each of its sections."""
    return SECTION.sub(_section, inspect.cleandoc(item.__doc__) + "\n").strip()


def page() -> str:
    """Return the text of docs/api.md."""
    return "\n".join([INTRODUCTION, *(block + "\n" for block in _blocks())])


def _blocks() -> Iterator[str]:
    sections = {module: public_names(module) for module in MODULES}
    sections["Other names"] = {name: resolve_name(name) for name in OTHERS}
    for title, names in sections.items():
        yield f"## {title}"
        links = (
            f"[`{name.rpartition('.')[2]}`](#{name.replace('.', '').lower()})" for name in names
        )
        yield ", ".join(links)
        for name, item in names.items():
            yield f"### {name}"
            yield f"```python\n{signature(name, item)}\n```\n\n{description(item)}"
            for key, member in public_members(item).items() if inspect.isclass(item) else ():
                call = signature(f"{item.__name__}.{key}", member)
                yield f"```python\n{call}\n```\n\n{description(member)}"


def _function(member: Any) -> Any:
    if isinstance(member, property):
        return member.fget
    if isinstance(member, cached_property):
        return member.func
    return getattr(member, "__func__", member)


def _fields(name: str, cls: type) -> str:
    """Return a record's fields, with the comments that stand beside them."""
    source = inspect.getsource(cls)
    lines = source.splitlines()
    fields = [node for node in ast.parse(source).body[0].body if isinstance(node, ast.AnnAssign)]
    body = [line for node in fields for line in lines[node.lineno - 1 : node.end_lineno]]
    return "\n".join([f"class {name}:", *body]) if body else f"class {name}"


def _arguments(arguments: ast.arguments) -> list[str]:
    """Return each argument with its type and default."""
    split = re.split(r", (?![^\[(]*[\])])", ast.unparse(arguments))  # not within brackets
    return [re.sub(r"(:[^=]+)=", r"\1 = ", text) for text in split]


def _section(match: re.Match[str]) -> str:
    title, body = match[1], textwrap.dedent(match[2]).strip()
    if title.startswith("Example"):
        return f"```python\n{body}\n```\n\n"
    body = re.sub(r"\n +", " ", body)
    if title in ("Returns", "Yields"):
        return f"**{title}:** {body}\n\n"
    items = re.sub(r"^([^:\n]+):", r"- `\1`:", body, flags=re.M)
    return f"**Raises:**\n\n{items}\n\n" if title == "Raises" else f"{items}\n\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
