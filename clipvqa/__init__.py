"""Ask questions about images without training a VQA model."""

from clipvqa.compat import VisualQuestionAnswering
from clipvqa.data.items import Item
from clipvqa.errors import ClipVQAError
from clipvqa.learning.adapting.adaptive import Adaptation, Adaptive
from clipvqa.learning.entailment.entailer import Entailer, Entailment
from clipvqa.learning.entailment.training import EntailmentTraining, train_entailment
from clipvqa.learning.tuning import Tuning, tune
from clipvqa.pipeline import Pipeline
from clipvqa.result import Answer, Candidate, Statement

__all__ = [
    "Adaptation",
    "Adaptive",
    "Answer",
    "Candidate",
    "ClipVQAError",
    "Entailer",
    "Entailment",
    "EntailmentTraining",
    "Item",
    "Pipeline",
    "Statement",
    "Tuning",
    "VisualQuestionAnswering",
    "train_entailment",
    "tune",
]
