"""What a command says of its rows at the end, and its exit status."""

from dataclasses import dataclass
from pathlib import Path

from typer import Exit

from clipvqa.base.progress import log
from clipvqa.base.terminal import printable


@dataclass
class RunSummary:
    rows: int = 0
    failed: int = 0
    first: str = ""
    noun: str = "row"
    is_partial: bool = False  # whether a subfolder could not be listed

    def add(self, *errors: str | None, rows: int = 1) -> None:
        """Each stands for so many rows."""
        for error in errors:
            if error:
                self.failed += rows
                self.first = self.first or f"{self.noun} {self.rows + 1}: {error}"
            self.rows += rows

    def finish(self, output: Path | None) -> None:
        if output:
            log.warning("Wrote %s: %d %s.", printable(str(output)), self.rows, "row" if self.rows == 1 else "rows")
        if self.failed:
            log.warning(
                "%d of %d %ss failed. The first is %s", self.failed, self.rows, self.noun, printable(self.first)
            )
        if self.failed or self.is_partial:
            raise Exit(3)


def say_left_out(failed: dict[int, str]) -> None:
    if failed:
        number, error = min(failed.items())
        log.warning("Rows left out: %d. The first is row %d: %s", len(failed), number, printable(error))
