"""The recipes by name."""

from clipvqa.errors import ClipVQAError
from clipvqa.scoring.fused import Fused
from clipvqa.scoring.qip import Qip
from clipvqa.scoring.recipe import Recipe
from clipvqa.scoring.tapc import TapC

RECIPES: dict[str, type[Recipe]] = {recipe.name: recipe for recipe in (Fused, TapC, Qip)}


def find_recipe(name: str) -> type[Recipe]:
    if not isinstance(name, str):
        raise ClipVQAError(f"A recipe can't be of type {type(name).__name__}. Give its name, and a model as `model=`.")
    if name.lower() not in RECIPES:
        raise ClipVQAError(f"Unknown recipe {name!r}. Use one of: {', '.join(RECIPES)}.")
    return RECIPES[name.lower()]
