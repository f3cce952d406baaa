"""A job's progress on stderr: one live line on a terminal, and elsewhere a line for what takes long."""

import os
import sys
import threading
import time
from typing import TYPE_CHECKING

from mpibootstrap.cli.output.formats import note
from mpibootstrap.client.transfer.observer import Observer
from mpibootstrap.protocol.report import printable

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

# Between two updates of a bar: on a terminal, and as lines elsewhere.
_BAR_SECONDS, _LINE_SECONDS = 0.1, 5


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} TB"


class Progress:
    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty() and os.environ.get("TERM", "dumb") not in ("dumb", "unknown")
        self._live: Live | None = None
        self._last = ""
        self._next_bar = time.monotonic() + (0 if self._terminal else _LINE_SECONDS)
        self._timer: threading.Timer | None = None

    def show(self, text: str, waiting: bool = True) -> None:
        """On a terminal, the line stays only while there is something to wait for."""
        if text == self._last:
            return
        self._last = text
        if not self._terminal:
            self._note_soon()
        elif waiting:
            self._spin(printable(text))
        else:
            self.clear()

    def bar(self, text: str, done: int, total: int) -> None:
        """Of bytes. It may be called as often as they move."""
        if (now := time.monotonic()) < self._next_bar:
            return
        self._next_bar, self._last = now + (_BAR_SECONDS if self._terminal else _LINE_SECONDS), ""
        amount = f"{size(done)} of {size(max(done, total))}"
        if not self._terminal:
            note(f"{text} {amount}" if done < total else f"{text} {size(done)}")
            return
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        row = Table.grid(padding=(0, 1))
        row.add_row(Text(printable(text)), ProgressBar(total, done, width=30), amount)
        self._display(row)

    def say(self, text: str) -> None:
        """A line that stays."""
        if self._live:
            self._live.console.print(
                printable(text), markup=False, highlight=False, emoji=False, soft_wrap=True
            )
        else:
            note(text)

    def clear(self) -> None:
        """Call before anything else writes to the terminal."""
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._live:
            self._live.stop()
            self._live = None

    def _note_soon(self) -> None:
        """Whatever is the latest by then, so that a quick job prints none of its steps."""

        def write() -> None:
            self._timer = None
            if text := self._last:
                note(text)

        if not self._timer:
            self._timer = threading.Timer(_LINE_SECONDS, write)
            self._timer.daemon = True
            self._timer.start()

    def _spin(self, text: str) -> None:
        from rich.spinner import Spinner
        from rich.text import Text

        self._display(
            Spinner("dots" if sys.stderr.encoding.lower().startswith("utf") else "line", Text(text))
        )

    def _display(self, line: "RenderableType") -> None:
        from rich.console import Console
        from rich.live import Live

        if not self._live:
            console = Console(stderr=True)
            self._live = Live(console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
            self._live.start()
        self._live.update(line, refresh=True)


class Meter(Observer):
    """Shows a transfer on stderr."""

    def __init__(self, verb: str = "", quiet: bool = False) -> None:
        """quiet: only notes, which tell of something that may change the job's result."""
        self._verb, self._quiet, self._progress = verb, quiet, Progress()

    def __enter__(self) -> "Meter":
        return self

    def __exit__(self, *_: object) -> None:
        self._progress.clear()

    def wait(self, text: str) -> None:
        if not self._quiet:
            self._progress.show(text)

    def advance(self, done: int, total: int) -> None:
        if not self._quiet:
            self._progress.bar(self._verb, done, total)

    def note(self, text: str) -> None:
        self._progress.say(text)
