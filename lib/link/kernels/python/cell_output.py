"""Bounds one cell's output, and sends it in the frames that lib/link/kernels/cell-reader.ts reads.

docs/code.md has the limits.
"""

from __future__ import annotations

import contextlib
import json
import socket
import struct
from typing import Any, Dict

MIB = 1 << 20
STREAM_HEAD, STREAM_TAIL = 4 * MIB, 64 << 10
RESULT_BYTES, TEXT_CHARACTERS = 16 * MIB, MIB
FRAME_COST = 32
CLIENT_SECONDS = 30

Json = Dict[str, Any]


def encode(text: str) -> bytes:
    return text.encode(errors="replace")


def shorten(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}\n[... {len(text) - most} characters dropped ...]\n{text[-most // 2 :]}"


class Stream:
    """Passes the start of stdout or stderr on as it comes, and keeps the end."""

    def __init__(self, output: Output, kind: bytes) -> None:
        self.output, self.kind = output, kind
        self.room, self.tail, self.withheld = STREAM_HEAD, b"", 0

    def write(self, data: bytes) -> None:
        head, rest = data[: self.room], data[self.room :]
        if head:
            self.output.send(self.kind, head)
            self.room = max(self.room - len(head) - FRAME_COST, 0)
        self.tail = (self.tail + rest[-STREAM_TAIL:])[-STREAM_TAIL:]
        self.withheld += len(rest)

    def finish(self) -> None:
        if self.withheld > len(self.tail):
            self.output.is_truncated = True
            self.output.send(self.kind, encode(f"\n[... {self.withheld - len(self.tail)} bytes dropped ...]\n"))
        self.output.send(self.kind, self.tail)


class Output:
    """One cell's frames. They are bounded, so they can all wait here, and a slow reader never holds up an interrupt."""

    def __init__(self, client: socket.socket) -> None:
        self.client, self.unsent = client, bytearray()
        self.streams = {"stdout": Stream(self, b"o"), "stderr": Stream(self, b"e")}
        self.room, self.is_truncated = RESULT_BYTES, False

    def send(self, kind: bytes, payload: bytes) -> None:
        self.unsent += struct.pack(">cI", kind, len(payload)) + payload

    def flush(self) -> None:
        try:
            del self.unsent[: self.client.send(self.unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self.unsent.clear()

    def show(self, formats: Json, is_main: bool) -> None:
        room = self.room
        for mime, value in formats.items():
            text = value if isinstance(value, str) and not mime.endswith("json") else json.dumps(value)
            shown = shorten(text, TEXT_CHARACTERS) if mime == "text/plain" else text
            payload = encode(f"{mime}\n{shown}")
            fits = len(payload) + 2 * FRAME_COST <= self.room
            self.is_truncated |= shown is not text or not fits
            if fits:
                self.room -= len(payload) + 2 * FRAME_COST
                self.send(b"f", payload)
        if self.room < room:
            self.send(b"m" if is_main else b"d", b"")

    def finish(self, ending: Json) -> None:
        for stream in self.streams.values():
            stream.finish()
        self.send(b"z", encode(json.dumps({**ending, "isTruncated": self.is_truncated})))
        with contextlib.suppress(OSError):
            self.client.settimeout(CLIENT_SECONDS)
            self.client.sendall(self.unsent)
