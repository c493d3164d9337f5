"""Ask questions about images without training a VQA model."""

from clipvqa.data.items import Item
from clipvqa.errors import ClipVQAError
from clipvqa.learning.tuning import Tuning, tune
from clipvqa.pipeline import Pipeline
from clipvqa.result import Answer, Candidate, Statement

__all__ = ["Answer", "Candidate", "ClipVQAError", "Item", "Pipeline", "Statement", "Tuning", "tune"]
