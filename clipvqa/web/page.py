"""The page as a whole, and its server."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from clipvqa.errors import ClipVQAError, missing_extra
from clipvqa.labeling.review import Review
from clipvqa.pipeline import Pipeline

HOST = "127.0.0.1"
_CSS = """
#verdict textarea { font-family: var(--font-mono); white-space: pre-wrap; }
#asked textarea { font-size: var(--text-lg); }
#asked textarea, #status textarea { field-sizing: content; height: auto !important; }
#candidates { gap: var(--spacing-md); }
#candidates button { flex: 1 1 auto; width: auto; padding: var(--spacing-md) var(--spacing-lg); }
#gallery .grid-wrap { max-height: none; min-height: 0; }
#gallery .grid-container { grid-template-columns: repeat(4, minmax(0, 1fr)); grid-auto-rows: auto; }
#gallery .thumbnail-item.selected { outline: 3px solid var(--color-accent); }
@media (max-width: 600px) { #gallery .grid-container { grid-template-columns: repeat(2, minmax(0, 1fr)); } }
"""
_KEYS = """<script>
document.addEventListener("keydown", (event) => {
  const typing = event.target.closest("input:not([type=range]), textarea");
  const modified = event.ctrlKey || event.metaKey || event.altKey;
  const button = document.getElementById(`pick-${event.key}`);
  if (!typing && !modified && !event.repeat && button?.offsetParent) button.click();
});
document.addEventListener("click", (event) => {  // a double click would label the next row too
  if (event.detail > 1 && event.target.closest("#candidates")) event.stopPropagation();
}, true);
</script>"""


@contextmanager
def serving(results: Path | None, images: Path | None, port: int | None, settings: dict[str, Any]) -> Iterator[str]:
    """The page's address. Gradio serves files from one folder, which holds only this run's uploads and small copies."""
    pipeline, review = Pipeline(**settings), Review(results, images) if results else None
    with tempfile.TemporaryDirectory(prefix="clipvqa-") as folder:
        os.environ.update(GRADIO_TEMP_DIR=folder, GRADIO_ANALYTICS_ENABLED="False", GRADIO_ALLOWED_PATHS="")
        try:
            import gradio as gr
        except ImportError as error:
            raise missing_extra("The page", "ui") from error
        from starlette.middleware import Middleware
        from starlette.middleware.trustedhost import TrustedHostMiddleware

        from clipvqa.web import ask
        from clipvqa.web.review import Desk

        desk = Desk(review, settings, images)
        with (
            gr.Blocks(title="clipvqa", analytics_enabled=False) as page,
            gr.Tabs(selected="review" if review else "ask"),
        ):
            with gr.Tab("Ask", id="ask"):
                ask.build(pipeline)
            with gr.Tab("Review", id="review"):
                desk.build_review(page)
            with gr.Tab("Teach", id="teach"):
                desk.build_teach()
        # Another site could point its own name at this machine, so only this machine's names are answered.
        own_names = Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])
        try:
            _, address, _ = page.launch(
                server_name=HOST,
                server_port=port,
                share=False,
                quiet=True,
                prevent_thread_lock=True,
                ssr_mode=False,
                mcp_server=False,
                run_history=False,
                enable_monitoring=False,
                footer_links=[],
                max_file_size="200mb",
                app_kwargs={"middleware": [own_names]},
                theme=gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"]),
                css=_CSS,
                head=_KEYS,
            )
        except OSError as error:
            raise ClipVQAError(f"Can't serve on port {port or 7860}: it is in use. Give another --port.") from error
        try:
            yield address
        finally:
            page.close(verbose=False)
