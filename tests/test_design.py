"""The rules of docs/architecture.md that import-linter does not hold."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import gnnzoo
from gnnzoo.predictor.heads import HEADS
from gnnzoo.targets.kind import Kind

PACKAGE = Path(gnnzoo.__file__).parent


@pytest.fixture(scope="module")
def modules():
    """Every node of each module's syntax tree, by the module's name."""
    nodes = {}
    for path in PACKAGE.rglob("*.py"):
        name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        nodes[name.removesuffix(".__init__")] = list(ast.walk(ast.parse(path.read_bytes())))
    return nodes


def imports(nodes):
    """Yield the module and the name of each import, even inside a function."""
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from ((node.module, alias.name) for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)


def test_modules_import_each_other_in_no_cycle(modules):
    needs = {
        module: {f"{x}.{name}" if f"{x}.{name}" in modules else x for x, name in imports(nodes)}
        for module, nodes in modules.items()
    }
    order = list(TopologicalSorter(needs).static_order())  # raises with the cycle, if there is one
    assert order.index("gnnzoo.errors") < order.index("gnnzoo.cli")


def test_a_name_is_imported_from_the_module_that_defines_it(modules):
    """Only a package passes names on, and lists them in its `__all__`."""
    passed_on = {
        (module, name)
        for module, nodes in modules.items()
        if not any(isinstance(node, ast.Name) and node.id == "__all__" for node in nodes)
        for origin, name in imports(nodes)
        if origin != module
    }
    found = [(m, *x) for m, nodes in modules.items() for x in imports(nodes) if x in passed_on]
    assert found == []


def test_only_targets_and_heads_tell_the_kinds_of_target_apart(modules):
    classes = {kind.__name__ for kind in (*HEADS, *Kind.__subclasses__())} - {"Kind"}
    found = []
    for module, nodes in modules.items():
        if module.startswith(("gnnzoo.targets", "gnnzoo.predictor.heads")):
            continue
        found += [(module, name) for _, name in imports(nodes) if name in classes]
        for node in nodes:
            if not isinstance(node, ast.Attribute):
                continue
            # Other things than targets have these four attributes too.
            is_of_target = ast.unparse(node.value).endswith("target")
            if node.attr in ("role", "kind_name") or (
                is_of_target and node.attr in ("level", "classes", "types", "parts")
            ):
                found.append((module, ast.unparse(node)))
    assert found == []
