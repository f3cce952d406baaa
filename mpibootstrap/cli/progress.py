"""A job's progress on stderr: one live line on a terminal, and plain lines elsewhere."""

import os
import sys
from typing import TYPE_CHECKING

from mpibootstrap.cli.formats import note
from mpibootstrap.protocol.report import printable

if TYPE_CHECKING:
    from rich.live import Live


class Progress:
    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty() and os.environ.get("TERM", "dumb") not in ("dumb", "unknown")
        self._live: Live | None = None
        self._last = ""

    def show(self, text: str, waiting: bool = True) -> None:
        """On a terminal, the line stays only while there is something to wait for."""
        if text == self._last:
            return
        self._last = text
        if not self._terminal:
            note(text)
        elif waiting:
            self._spin(printable(text))
        else:
            self.clear()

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
        if self._live:
            self._live.stop()
            self._live = None

    def _spin(self, text: str) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        console = self._live.console if self._live else Console(stderr=True)
        spinner = Spinner("dots" if console.encoding.startswith("utf") else "line", Text(text))
        if not self._live:
            self._live = Live(console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
            self._live.start()
        self._live.update(spinner, refresh=True)
