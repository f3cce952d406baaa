"""Run a program on a pseudo-terminal, and work out what stays on the screen."""

import contextlib
import os
import pty
import re
import select
import subprocess
import termios
import time

from tests.support.waiting import SECONDS


class Terminal:
    def __init__(self, *command):
        self._ours, theirs = pty.openpty()
        with contextlib.suppress(AttributeError):
            termios.tcsetwinsize(theirs, (40, 200))
        variables = os.environ | {"TERM": "xterm", "COLUMNS": "200"}
        # As its controlling terminal, so that Ctrl-C reaches the whole process group.
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *command], stdin=theirs, stdout=theirs, stderr=theirs, env=variables
        )
        os.close(theirs)
        self.raw = b""

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)

    def type(self, text):
        os.write(self._ours, text.encode())

    def press_ctrl_c(self):
        os.write(self._ours, b"\x03")

    def expect(self, pattern, timeout=SECONDS):
        deadline = time.monotonic() + timeout
        while not re.search(pattern, self.raw.decode(errors="replace")):
            assert self._read(deadline), f"it ended before {pattern!r}: {self.raw!r}"

    def wait(self, timeout=SECONDS):
        deadline = time.monotonic() + timeout
        while self._read(deadline):
            pass
        return self.process.wait(timeout)

    def _read(self, deadline):
        ready, _, _ = select.select([self._ours], [], [], max(0, deadline - time.monotonic()))
        assert ready, f"it fell silent after {self.raw!r}"
        try:
            data = os.read(self._ours, 65536)
        except OSError:
            return False
        self.raw += data
        return bool(data)

    def screen(self):
        """The lines that remain, for the few controls that a live line uses."""
        lines, row = [""], 0
        for piece in re.findall(r"\x1b\[[0-9;?]*[A-Za-z]|\n|[^\x1b\r\n]+", self.raw.decode()):
            if piece == "\n":
                row += 1
                lines += [""] * (row + 1 - len(lines))
            elif piece == "\x1b[1A":
                row -= 1
            elif piece == "\x1b[2K":
                lines[row] = ""
            elif not piece.startswith("\x1b"):
                lines[row] += piece
        return [line for line in lines if line]
