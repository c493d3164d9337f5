"""Ask questions about images without training a VQA model."""

from clipvqa.compat import VisualQuestionAnswering
from clipvqa.errors import ClipVQAError
from clipvqa.jobs.export import Export, export
from clipvqa.jobs.find import Found, find
from clipvqa.jobs.frames import to_pandas
from clipvqa.learning.training.tuning import Tuning, tune
from clipvqa.pipeline import Pipeline
from clipvqa.research.entailment.entailer import Entailer, Entailment
from clipvqa.research.entailment.training import EntailmentTraining, train_entailment
from clipvqa.research.tta.adaptive import Adaptation, Adaptive
from clipvqa.results import Answer, Candidate, Match, Statement
from clipvqa.tables.items import Item
from clipvqa.version import __version__ as __version__

__all__ = [
    "Adaptation",
    "Adaptive",
    "Answer",
    "Candidate",
    "ClipVQAError",
    "Entailer",
    "Entailment",
    "EntailmentTraining",
    "Export",
    "Found",
    "Item",
    "Match",
    "Pipeline",
    "Statement",
    "Tuning",
    "VisualQuestionAnswering",
    "export",
    "find",
    "to_pandas",
    "train_entailment",
    "tune",
]
