"""Ask questions about images without training a VQA model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from clipvqa.compat import VisualQuestionAnswering
from clipvqa.errors import ClipVQAError
from clipvqa.jobs.duplicates import Duplicate, duplicates
from clipvqa.jobs.export import Export, export
from clipvqa.jobs.find import Found, find
from clipvqa.jobs.frames import to_pandas
from clipvqa.learning.training.tuning import Tuning, tune
from clipvqa.pipeline import Pipeline
from clipvqa.results import Answer, Candidate, Match, Statement
from clipvqa.scoring.compiled import Object
from clipvqa.tables.items import Item
from clipvqa.version import __version__ as __version__

if TYPE_CHECKING:
    from clipvqa.research.entailment.entailer import Entailer, Entailment
    from clipvqa.research.entailment.training import EntailmentTraining, train_entailment
    from clipvqa.research.tta.adaptive import Adaptation, Adaptive

_RESEARCH = dict.fromkeys(["Entailer", "Entailment"], "entailment.entailer")
_RESEARCH |= dict.fromkeys(["EntailmentTraining", "train_entailment"], "entailment.training")
_RESEARCH |= dict.fromkeys(["Adaptation", "Adaptive"], "tta.adaptive")


def __getattr__(name: str) -> Any:
    """What is in research/ is imported on first need."""
    if name not in _RESEARCH:
        raise AttributeError(f"module 'clipvqa' has no attribute {name!r}")
    return getattr(import_module(f"clipvqa.research.{_RESEARCH[name]}"), name)


__all__ = [
    "Adaptation",
    "Adaptive",
    "Answer",
    "Candidate",
    "ClipVQAError",
    "Duplicate",
    "Entailer",
    "Entailment",
    "EntailmentTraining",
    "Export",
    "Found",
    "Item",
    "Match",
    "Object",
    "Pipeline",
    "Statement",
    "Tuning",
    "VisualQuestionAnswering",
    "duplicates",
    "export",
    "find",
    "to_pandas",
    "train_entailment",
    "tune",
]
