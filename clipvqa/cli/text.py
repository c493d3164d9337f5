"""An answer and an adaptation as plain text."""

from typing import TYPE_CHECKING

from clipvqa.base.terminal import amount, printable, table
from clipvqa.results import Answer

if TYPE_CHECKING:
    from clipvqa.research.tta.adaptive import Adaptation


def answer_text(answer: Answer, explain: bool) -> str:
    first = printable(answer.answer or "")
    if not explain:
        return first + "\n" + table([("", f"{c.confidence:.2f}", c.answer) for c in answer.candidates])
    facts = {"kind": answer.kind, "template": answer.template, "negated": answer.negated, "source": answer.source}
    facts |= {"decided by": answer.decided_by, "reading": answer.reading}
    evidence = [
        (
            c.answer,
            f"{c.confidence:.3f}",
            "-" if c.prior is None else f"{c.prior:.3f}",
            f"{c.image_score:.3f}",
            c.prompt,
        )
        for c in answer.candidates
    ]
    header = ("answer", "confidence", "prior", "image score", "prompt")
    parts = [first, table([(name, fact) for name, fact in facts.items() if fact]), table([header, *evidence])]
    if sought := [
        (m.thing, f"{m.probability:.3f}", m.word, f"region {m.region}" if m.region else "the whole photo")
        for m in answer.sought
    ]:
        parts.append(table([("sought", "probability", "as", "best in"), *sought]))
    if objects := [
        (o.name, f"{o.probability:.3f}", "yes" if o.meets else "no", str(list(o.box))) for o in answer.objects
    ]:
        parts.append(table([("object", "probability", "meets", "box"), *objects]))
    return "\n\n".join(parts)


def adaptation_text(done: "Adaptation") -> str:
    taken = (
        f"{done.selected} were confident, and {done.biased} of those biased"
        if done.method == "tds"
        else f"{done.selected} were selected"
    )
    some = f": {taken}" * (done.method in ("tds", "eta"))
    text = f"{done.method} adapted on {amount(done.rows, 'row')}{some}. {amount(done.changed, 'answer')} changed."
    if (done.image_weight, done.prior_weight) != (1, 1) and done.method == "read":
        text += f" The image's evidence now weighs {done.image_weight:.2f}, and the prior {done.prior_weight:.2f}."
    return text + (f" Rollbacks: {done.rollbacks}." if done.rollbacks else "")
