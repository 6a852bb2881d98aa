"""Owns one context's kernel, gives it the cells of all hosts in turn, and ends with it."""

from __future__ import annotations

import contextlib
import json
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Iterator

from cell_output import CLIENT_SECONDS, MIB, Json, Output, encode, shorten

ERROR_CHARACTERS = 16 << 10
# A cell that goes on after all of these loses its kernel. The pause leaves it time to clean up.
INTERRUPTS, INTERRUPT_SECONDS = 4, 2
# With this code, a job's status names any limit that the sandbox hit while it ran.
KILLED = 137

folder, run_folder = Path(sys.argv[1]), Path(sys.argv[2])


class Kernel:
    """The kernel's process, and Jupyter's protocol with it."""

    def __init__(self, cwd: str) -> None:
        # A socket's path has room for about a hundred bytes. Only outside a container can the folder's be too long.
        place = run_folder if len(os.fsencode(run_folder)) < 90 else f"/proc/{os.getpid()}/cwd"
        address, key = f"{place}/kernel", secrets.token_hex()
        ports = {"shell_port": 1, "iopub_port": 2, "stdin_port": 3, "control_port": 4, "hb_port": 5}
        Path("connection.json").write_text(json.dumps({"transport": "ipc", "ip": address, "key": key, **ports}))
        Path("kernel.py").write_text(os.environ.pop("_SANDKEEPER_KERNEL"))
        self.pipes = {"stdout": os.pipe(), "stderr": os.pipe()}
        self.process = subprocess.Popen(
            [sys.executable, run_folder / "kernel.py", run_folder / "connection.json"],
            cwd=cwd,
            env={**os.environ, "PWD": cwd, "JPY_PARENT_PID": str(os.getpid())},
            stdout=self.pipes["stdout"][1],
            stderr=self.pipes["stderr"][1],
            start_new_session=True,
        )
        for reading, _ in self.pipes.values():
            os.set_blocking(reading, False)

        # Only now, so that they load while the kernel does.
        import zmq  # type: ignore[import-not-found]
        from jupyter_client.session import Session  # type: ignore[import-not-found]

        self.zmq: Any = zmq
        # The history of digests would grow with each message.
        self.session: Any = Session(key=key.encode(), digest_history_size=0)
        context = self.zmq.Context()
        self.shell, self.iopub = context.socket(zmq.DEALER), context.socket(zmq.SUB)
        for channel, port in (self.shell, 1), (self.iopub, 2):
            channel.rcvhwm, channel.linger, channel.reconnect_ivl = 0, 0, 20
            channel.connect(f"ipc://{address}-{port}")
        self.iopub.subscribe(b"")

    def messages(self, channel: Any) -> Iterator[Json]:
        """Only so many at a time, since a kernel may never stop."""
        for _ in range(100):
            if not channel.poll(0):
                return
            with contextlib.suppress(ValueError, TypeError):
                yield self.session.recv(channel)[1]

    def printed(self) -> Iterator[tuple[str, bytes]]:
        for name, (reading, _) in self.pipes.items():
            with contextlib.suppress(BlockingIOError):
                yield name, os.read(reading, MIB)

    def signal(self, number: int) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self.process.pid, number)

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        self.process.wait()


class Cell:
    """What the kernel has said of one request."""

    def __init__(self, kernel: Kernel, output: Output, request: Json) -> None:
        self.kernel, self.output = kernel, output
        self.count: int | None = None
        self.error: Json | None = None
        self.is_idle = self.has_reply = self.asks_to_exit = False
        content = {"code": request["code"], "silent": False, "allow_stdin": False, "stop_on_error": False}
        # The kernel has the host's values already, unless they have changed since it started.
        changed = {name: value for name, value in request["forwarded"].items() if os.environ.get(name) != value}
        metadata = {"env": {**changed, **request["env"]}}
        self.id = kernel.session.send(kernel.shell, "execute_request", content, metadata=metadata)["msg_id"]

    def read(self) -> None:
        for message in [*self.kernel.messages(self.kernel.iopub), *self.kernel.messages(self.kernel.shell)]:
            kind, content = message["msg_type"], message["content"]
            # Threads of earlier cells may be doing this one's work.
            if kind == "stream":
                self.output.streams.get(content["name"], self.output.streams["stdout"]).write(encode(content["text"]))
            elif kind in ("display_data", "execute_result"):
                self.output.show(content["data"], kind == "execute_result")
            elif message["parent_header"].get("msg_id") == self.id:
                self.note(kind, content)
        for name, data in self.kernel.printed():
            self.output.streams[name].write(data)

    def note(self, kind: str, content: Json) -> None:
        if kind == "execute_input":
            self.count = content["execution_count"]
            self.output.send(b"n", encode(str(self.count)))
        self.is_idle |= content.get("execution_state") == "idle"
        self.has_reply |= kind == "execute_reply"
        self.asks_to_exit |= any(
            part["source"] == "ask_exit" and not part["keepkernel"] for part in content.get("payload", [])
        )
        if "ename" in content and self.error is None:
            traceback = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(content["traceback"]))
            parts = {"name": content["ename"], "message": content["evalue"], "traceback": traceback}
            self.error = {name: shorten(text, ERROR_CHARACTERS) for name, text in parts.items()}


class Tender:
    def __init__(self) -> None:
        self.is_ending = False
        self.was_used = (folder / "used").exists()
        self.signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "is_ending", True))
        cwd = json.loads((folder / "record").read_bytes())["cwd"]
        cwd = cwd if os.path.isdir(cwd) else os.getcwd()
        run_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.chdir(run_folder)
        Path("cells").unlink(missing_ok=True)
        self.kernel = Kernel(cwd)

    def is_alive(self) -> bool:
        return self.kernel.process.poll() is None and not self.is_ending

    def wait(self, seconds: float | None, reading: list[int], writing: list[int]) -> list[int]:
        """Until a signal comes, the kernel says anything, or one of these is ready. Gives those that can be read."""
        kernel = self.kernel
        own = [self.signals, kernel.shell, kernel.iopub, *(pipe for pipe, _ in kernel.pipes.values())]
        ready: list[int] = kernel.zmq.select(own + reading, writing, [], seconds)[0]
        if self.signals in ready:
            os.read(self.signals, 4096)
        return ready

    def await_kernel(self) -> None:
        """What a kernel publishes is lost until it has taken our subscription."""
        kernel, complaint = self.kernel, b""
        while self.is_alive() and not kernel.iopub.poll(0):
            _ = [*kernel.messages(kernel.shell)]
            kernel.session.send(kernel.shell, "kernel_info_request", {})
            self.wait(0.2, [], [])
            complaint = (complaint + b"".join(data for _, data in kernel.printed()))[-4096:]
        if not self.is_alive() and not self.is_ending:
            complaint += b"".join(data for _, data in kernel.printed())
            print(f"{complaint.decode(errors='replace')}The kernel ended with {kernel.process.returncode}.")
            sys.exit(KILLED)

    def follow(self, cell: Cell, client: int) -> Json:
        """Until the cell or the kernel ends. The end of the client's input interrupts the cell."""
        kernel, output = self.kernel, cell.output
        interrupts, next_at = 0, None
        while self.is_alive() and not cell.is_idle:
            output.flush()
            # Before its count has come, the kernel ignores a SIGINT.
            if next_at is not None and time.monotonic() >= next_at + (1 if cell.count is None else 0):
                if interrupts == INTERRUPTS:
                    kernel.kill()
                    break
                kernel.signal(signal.SIGINT)
                interrupts, next_at = interrupts + 1, time.monotonic() + INTERRUPT_SECONDS
            reading, writing = [client] if next_at is None else [], [client] if output.unsent else []
            if client in self.wait(None if next_at is None else 0.05, reading, writing):
                next_at = time.monotonic()
            cell.read()
        # The reply comes on another socket, and not at all if an interrupt fell outside the cell's own code.
        if not cell.has_reply and self.is_alive():
            kernel.shell.poll(1000)
        cell.read()
        if cell.asks_to_exit:
            kernel.kill()
        state = "ended" if self.is_ending else "alive" if self.is_alive() else "exited" if cell.is_idle else "dead"
        return {"kernel": state, "status": kernel.process.returncode, "error": cell.error, "isCut": interrupts > 0}

    def run_cell(self, client: socket.socket) -> None:
        try:
            client.settimeout(CLIENT_SECONDS)
            client.sendall(b"!")
            with client.makefile("rb") as lines:
                request = json.loads(lines.readline())
        except (OSError, ValueError):
            return
        client.setblocking(False)
        output = Output(client)
        output.send(b"r" if self.was_used else b"b", b"")
        output.flush()
        self.was_used = False
        # On a full disk, the cell that makes room must still run.
        with contextlib.suppress(OSError):
            (folder / "used").touch()
        output.finish(self.follow(Cell(self.kernel, output, request), client.fileno()))

    def serve(self) -> None:
        kernel = self.kernel
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind("cells")
            listener.listen(128)
            while self.is_alive():
                is_called = listener.fileno() in self.wait(None, [listener.fileno()], [])
                # What comes between cells is nobody's.
                _ = [*kernel.messages(kernel.iopub), *kernel.messages(kernel.shell), *kernel.printed()]
                if is_called and self.is_alive():
                    with listener.accept()[0] as client:
                        self.run_cell(client)


def main() -> None:
    tender = Tender()
    try:
        tender.await_kernel()
        tender.serve()
    finally:
        # A job that is being ended has a second for its last words.
        if not tender.is_ending:
            tender.kernel.kill()


main()
