"""Ask questions about images without training a VQA model."""

from clipvqa.compat import VisualQuestionAnswering
from clipvqa.data.items import Item
from clipvqa.entailment.entailer import Entailer, Entailment
from clipvqa.entailment.training import EntailmentTraining, train_entailment
from clipvqa.errors import ClipVQAError
from clipvqa.exporting.export import Export, export
from clipvqa.exporting.frames import to_pandas
from clipvqa.folder.finding import Found, find
from clipvqa.pipeline import Pipeline
from clipvqa.results import Answer, Candidate, Match, Statement
from clipvqa.training.tuning import Tuning, tune
from clipvqa.tta.adaptive import Adaptation, Adaptive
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
