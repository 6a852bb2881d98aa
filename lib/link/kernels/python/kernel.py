"""Starts ipykernel, with what a caller who has no notebook needs of it."""

from __future__ import annotations

import asyncio
import json
import os
import signal
import sys
from types import FrameType
from typing import Any

from ipykernel.kernelapp import IPKernelApp  # type: ignore[import-not-found]

MOST_JSON_CHARACTERS = 1 << 20


class CellVariables:
    """Sets a cell's environment variables while it runs. They come beside its code, and so show in no traceback."""

    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.earlier: dict[str, str | None] = {}

    def set(self) -> None:
        # An interrupt may have cut the last cell's end short.
        self.restore()
        for name, value in self.shell.get_parent()["metadata"].get("env", {}).items():
            self.earlier[name] = os.environ.get(name)
            os.environ[name] = value

    def restore(self) -> None:
        for name, value in self.earlier.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        self.earlier.clear()


def heed_interrupts() -> None:
    """For a cell that awaits, ipykernel queues a cancellation, which wakes no loop and ends no call that blocks."""
    cancel = signal.getsignal(signal.SIGINT)
    if cancel is signal.default_int_handler or not callable(cancel):
        return
    cell, loop = asyncio.current_task(), asyncio.get_running_loop()

    def interrupt(number: int, frame: FrameType | None) -> None:
        if asyncio.current_task() is cell:
            raise KeyboardInterrupt
        loop.call_soon_threadsafe(cancel, number, frame)

    signal.signal(signal.SIGINT, interrupt)


def as_json(value: object) -> Any:
    """None for what is not plain data, or is too large."""
    pieces, length = [], 0
    try:
        for piece in json.JSONEncoder(allow_nan=False).iterencode(value):
            pieces.append(piece)
            length += len(piece)
            if length > MOST_JSON_CHARACTERS:
                return None
    except (TypeError, ValueError, RecursionError):
        return None
    return json.loads("".join(pieces))


def main() -> None:
    connection_file = sys.argv.pop()
    del sys.path[0]
    app: Any = IPKernelApp.instance()
    options = [
        # The history would keep every cell in the user's home.
        "--HistoryManager.enabled=False",
        "--InteractiveShell.display_page=True",
        # The tender reads the descriptors. The kernel would send what they get only after the cell's end.
        "--IPKernelApp.capture_fd_output=False",
    ]
    app.initialize(["-f", connection_file, *options])
    # For those who pass these streams to a subprocess.
    vars(sys.stdout)["fileno"], vars(sys.stderr)["fileno"] = (lambda: 1), (lambda: 2)
    variables = CellVariables(app.shell)
    app.shell.events.register("pre_execute", variables.set)
    app.shell.events.register("post_execute", variables.restore)
    app.shell.events.register("pre_execute", heed_interrupts)
    for kind in dict, list:
        app.shell.display_formatter.formatters["application/json"].for_type(kind, as_json)
    app.start()


main()
