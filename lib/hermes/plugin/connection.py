"""One `sandkeeper hermes-bridge` process, and the calls in flight on it. lib/hermes/bridge has the other side."""

import contextlib
import itertools
import json
import logging
import os
import queue
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any

PROTOCOL = 1
REINSTALL = "Run `sandkeeper hermes-install` again, and restart hermes."

Message = dict[str, Any]

logger = logging.getLogger(__name__)


class SandkeeperError(RuntimeError):
    pass


def installed_command() -> list[str]:
    """The Node and the sandkeeper that installed this plug-in."""
    try:
        command: list[str] = json.loads(Path(__file__).with_name("command.json").read_bytes())
    except (OSError, ValueError) as error:
        raise SandkeeperError(f"The sandkeeper plug-in is incomplete. {REINSTALL}") from error
    for path in command:
        if not os.path.exists(path):
            raise SandkeeperError(f"The sandkeeper plug-in needs {path}, which is gone. {REINSTALL}")
    return command


class Connection:
    """The bridge cleans up and ends when its socket closes, so it needs no farewell from a hermes that is killed."""

    def __init__(self, home: Path, variables: Mapping[str, str]) -> None:
        command = [*installed_command(), "hermes-bridge", f"--protocol={PROTOCOL}", f"--home={home}"]
        self.is_open = True
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        self._waiting: dict[int, Future[Message]] = {}
        self._outgoing: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115 (the reader closes it)
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(None)
        with theirs:
            # In a session of its own, a Ctrl-C that is meant for hermes does not reach it.
            self._process = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=self._complaints,
                env=variables,
                start_new_session=True,
            )
        for work in (self._write, self._read):
            threading.Thread(target=work, name="sandkeeper", daemon=True).start()

    def call(self, request: Message) -> tuple[int, Future[Message]]:
        """Never blocks, since hermes fires some hooks on its event loop."""
        reply: Future[Message] = Future()
        with self._lock:
            if not self.is_open:
                raise SandkeeperError("sandkeeper's process has just ended. Try again.")
            number = next(self._ids)
            line = json.dumps({**request, "id": number}).encode() + b"\n"
            self._waiting[number] = reply
            self._outgoing.put(line)
        return number, reply

    def cancel(self, number: int) -> None:
        self._outgoing.put(json.dumps({"call": "cancel", "id": number}).encode() + b"\n")

    def disown(self) -> None:
        """For a forked child, whose copy of the socket would hide its parent's death."""
        self.is_open = False
        self._socket.close()

    def _write(self) -> None:
        # On a thread of its own, a KeyboardInterrupt can't cut a line in two.
        with contextlib.suppress(OSError):
            while (line := self._outgoing.get()) is not None:
                self._socket.sendall(line)

    def _lines(self) -> Iterator[bytes]:
        # Not makefile(), which would keep disown() from closing the socket.
        pieces: list[bytes] = []
        while received := self._socket.recv(1 << 18):
            *ends, rest = received.split(b"\n")
            for end in ends:
                yield b"".join([*pieces, end])
                pieces = []
            pieces.append(rest)

    def _deliver(self, message: Message) -> None:
        if "id" not in message:
            logger.log(logging.WARNING if message["isWarning"] else logging.INFO, "sandkeeper: %s", message["log"])
            return
        with self._lock:
            reply = self._waiting.pop(message["id"])
        if "error" in message:
            reply.set_exception(SandkeeperError(message["error"]))
        else:
            reply.set_result(message["result"])

    def _read(self) -> None:
        try:
            for line in self._lines():
                self._deliver(json.loads(line))
        except (OSError, ValueError, KeyError, TypeError) as error:
            logger.warning("sandkeeper: the connection broke (%s)", type(error).__name__)
        finally:
            self._end()

    def _end(self) -> None:
        with self._lock:
            self.is_open = False
            waiting, self._waiting = self._waiting, {}
        self._outgoing.put(None)
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()
        with self._complaints as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 2000))
            complaint = file.read().decode(errors="replace").strip()
        for reply in waiting.values():
            text = f"sandkeeper's process ended, so check what was done before you retry. {complaint}"
            reply.set_exception(SandkeeperError(text.strip()))
        self._process.wait()
