"""Imports point one way."""

import ast

from conftest import ROOT

LAYERS = [  # a part may import its own layer and those below it
    "__main__ __init__",
    "cli",
    "web",
    "reporting",
    "learning cluster compat",
    "evaluation reliability plots",
    "pipeline",
    "stages scanning adapter heatmap result",
    "scoring",
    "prompting",
    "encoders checkpoints",
    "data",
    "cache",
    "errors progress",
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer.split()}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_no_module_imports_from_a_layer_above_its_own():
    package = ROOT / "clipvqa"
    upward = [
        (str(path), name)
        for path in package.rglob("*.py")
        for name in imports(path)
        if name.startswith("clipvqa.")
        and DEPTH[name.split(".")[1]] < DEPTH[path.relative_to(package).parts[0].removesuffix(".py")]
    ]
    assert not upward
