"""Drives a pinned client as a person would: keys go into a pseudo-terminal, and its screen is read."""

import time
from contextlib import suppress

import pexpect
import psutil
import pyte

ESCAPE, CTRL_C, LEFT = "\x1b", "\x03", "\x1b[D"
_ROWS, _COLUMNS = 60, 200
_PATIENCE_SECONDS = 60
_TYPING_SECONDS = 0.3
"""A client takes an Enter that follows text more closely than this for part of a paste."""


class _Screen(pyte.Screen):
    """The library raises on the private forms of these two sequences, which the clients send."""

    def select_graphic_rendition(self, *_, **__):
        pass

    def report_device_status(self, mode=0, private=False):
        if not private:
            super().report_device_status(mode)


class Terminal:
    def __init__(self, command, environment, folder):
        program, *words = map(str, command)
        environment = {"TERM": "xterm-256color", **environment}
        self.process = pexpect.spawn(program, words, env=environment, cwd=folder, dimensions=(_ROWS, _COLUMNS))
        self._screen = _Screen(_COLUMNS, _ROWS)
        self._screen.write_process_input = self.press  # A client asks where the cursor is, and waits to hear.
        self._stream = pyte.ByteStream(self._screen)
        self._text = None

    @property
    def text(self):
        if self._text is None:  # Drawing the screen is slow, and `until` looks ten times a second.
            self._text = "\n".join(line.rstrip() for line in self._screen.display).rstrip()
        return self._text

    def press(self, keys):
        self.process.send(keys)

    def enter(self, text):
        shown = self.text.count(text)
        self.press(text)
        self.until(lambda: self.text.count(text) > shown)
        self.read(_TYPING_SECONDS)
        self.press("\r")

    def until(self, condition):
        """`condition` is a function, or text that the screen is to show."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (condition() if callable(condition) else condition in self.text):
            assert time.monotonic() < deadline, f"waited for {condition!r}, and the screen shows:\n{self.text}"
            self.read(0.1)

    def read(self, seconds):
        deadline = time.monotonic() + seconds
        with suppress(pexpect.TIMEOUT, pexpect.EOF):
            while (left := deadline - time.monotonic()) > 0:
                self._stream.feed(self.process.read_nonblocking(1 << 16, left))
                self._text = None

    def leave(self):
        """Press Ctrl-C until the program has gone, and return the screen."""

        def has_gone():
            if is_alive := self.process.isalive():
                self.press(CTRL_C)
            return not is_alive

        self.until(has_gone)
        self.read(0.2)
        return self.text


def end_processes_of(home):
    """A client's daemons leave its process group, so a test knows its own by the fresh home that it gave them."""
    for process in psutil.process_iter(["environ"]):
        if (process.info["environ"] or {}).get("HOME") == str(home):
            with suppress(psutil.Error):
                process.kill()
