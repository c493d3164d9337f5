"""The tab Ask: one photo, one question, and the reasons for the answer."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import gradio as gr

from clipvqa.data.images import open_picture
from clipvqa.errors import ClipVQAError
from clipvqa.pipeline import Pipeline
from clipvqa.web.events import on


def build(pipeline: Pipeline) -> None:
    with gr.Row():
        with gr.Column():
            photo = gr.Image(label="Photo", type="filepath", image_mode=None, sources=["upload"], height=300)
            # Gradio would open the file before clipvqa's own loader does, and fail without a message.
            photo.preprocess = lambda payload: payload.path if payload else None  # type: ignore[method-assign]
            question = gr.Textbox(label="Question", placeholder="What color is the bus?", max_lines=1)
            choices = gr.Textbox(label="Choices (optional)", placeholder="red, green, blue", max_lines=1)
            button = gr.Button("Ask", variant="primary", elem_id="ask")
        with gr.Column():
            bars = gr.Label(label="Answer", elem_id="answer")
            heat = gr.Image(label="What supports it", interactive=False, height=280, buttons=["download"], format="png")
    with gr.Row():
        template = gr.Textbox(label="Template", info="Edit it and press Enter to answer again.", max_lines=1)
        evidence = gr.Dataframe(headers=["answer", "prior", "image score"], interactive=False, buttons=[])

    def ask(path: str | None, asked: str, allowed: str, own: str | None = None) -> tuple[Any, ...]:
        if not path:
            raise ClipVQAError("There is no photo yet. Drop one on the page.")
        image = Path(path).read_bytes()
        replace(open_picture(image), name=Path(path).name).decode()  # so that a fault names the user's file
        result = pipeline.answer(image, asked, choices=allowed or None)
        if own and own.strip() != result.template:  # an unchanged template keeps its negation
            result = pipeline.answer(image, asked, choices=allowed or None, template=own)
        picture = None
        with suppress(ClipVQAError):  # a model that doesn't pool by attention has no heat map
            picture = pipeline.heatmap(image, result)
        shares = {c.answer: c.confidence for c in result.candidates}
        rows = [
            [c.answer, "" if c.prior is None else f"{c.prior:.3f}", f"{c.image_score:.3f}"] for c in result.candidates
        ]
        title = "Answer" if result.answer in shares else f"Answer: {result.answer}"
        return gr.Label(shares, label=title), result.template, rows, picture

    outputs = [bars, template, evidence, heat]
    on([button.click, question.submit, choices.submit], ask, [photo, question, choices], outputs)
    on([template.submit], ask, [photo, question, choices, template], outputs)
