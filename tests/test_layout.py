"""Imports point one way, and no part reaches into another."""

import ast
from graphlib import TopologicalSorter

from conftest import ROOT, python

PACKAGE = ROOT / "clipvqa"
LAYERS = [  # a part may import itself and the lines below it
    "__main__ __init__",
    "cli",
    "web",
    "jobs compat",
    "research",
    "learning.training",
    "learning.labels",
    "evaluation pipeline",
    "results arguments",
    "learning.adapters",
    "scoring",
    "prompting",
    "encoders",
    "store",
    "tables",
    "photos",
    "base",
    "errors version",
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer.split()}
TREES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): ast.parse(path.read_text())
    for path in PACKAGE.rglob("*.py")
}


def imports(tree):
    """The package's own modules, late imports too."""
    names = {f"{n.module}.{a.name}" for n in ast.walk(tree) if isinstance(n, ast.ImportFrom) for a in n.names}
    own = {name.removeprefix("clipvqa.") for name in names if name.startswith("clipvqa.")}
    return {name if name in TREES else name.rpartition(".")[0] for name in own}


def part_of(module):
    return ".".join(module.split(".")[: 1 + module.startswith("learning.")])


def test_each_part_imports_only_from_the_layers_below_it():
    pairs = {(part_of(module), part_of(name)) for module, tree in TREES.items() for name in imports(tree)}
    upward = {(part, used) for part, used in pairs if used != part and DEPTH[used] <= DEPTH[part]}
    assert upward == {("learning.training", "research")}  # only with --target, and late


def test_the_command_line_starts_without_research():
    done = python("-c", "import sys, clipvqa.cli; print([name for name in sys.modules if '.research' in name])")
    assert done.stdout == "[]\n"


def test_the_modules_have_no_cycle():
    order = list(TopologicalSorter({module: imports(tree) for module, tree in TREES.items()}).static_order())
    assert order.index("errors") < order.index("pipeline")


def test_no_module_uses_a_private_name_that_it_does_not_define():
    reached = set()
    for module, tree in TREES.items():
        nodes = list(ast.walk(tree))
        own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
        own |= {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
        used = {node.attr for node in attributes if not ast.unparse(node).startswith("torch.")}
        used |= {alias.name for node in nodes if isinstance(node, ast.ImportFrom) for alias in node.names}
        private = {name for name in used - own if name.startswith("_") and not name.endswith("__")}
        reached |= {
            (module, name) for name in private - {"_replace", "_fields", "_asdict"}
        }  # a named tuple's are public
    assert reached == set()
