"""QIP, TAP-C's baseline: one question-irrelevant prompt for every answer, with no template stage and no filter."""

from clipvqa.prompting.prompts import worded
from clipvqa.prompting.question import SLOT, Question
from clipvqa.prompting.template import Template
from clipvqa.scoring.tapc import TapC
from clipvqa.tables.vocabulary import MAX_SIZE


class Qip(TapC):
    name = "qip"
    default_keep = MAX_SIZE
    uses_templates = False

    def own_template(self, question: Question) -> Template:
        return Template(worded(self.wordings.qip, question=question.text, answer=SLOT), "fallback")
