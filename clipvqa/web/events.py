"""What the page's tabs share."""

import functools
import html
from collections.abc import Callable
from typing import Any

import gradio as gr

from clipvqa.errors import ClipVQAError


def on(triggers: list[Any], handle: Callable[..., Any], inputs: list[Any], outputs: list[Any], **options: Any) -> None:
    """One event runs at a time, since the models and the labels are shared. A fault shows as text."""

    @functools.wraps(handle)
    def run(*given: Any) -> Any:
        try:
            return handle(*given)
        except ClipVQAError as error:
            raise gr.Error(html.escape(str(error)), duration=20, print_exception=False) from error

    options = {"show_progress": "minimal"} | options
    gr.on(triggers, run, inputs, outputs, concurrency_id="all", api_visibility="private", **options)
