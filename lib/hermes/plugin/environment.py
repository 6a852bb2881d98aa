"""One task's sandbox, as hermes' terminal, file tools and background processes use it."""

import base64
import concurrent.futures
import time
from concurrent.futures import Future

from tools.env_passthrough import get_all_passthrough
from tools.environments.base import BaseEnvironment, touch_activity_if_due
from tools.interrupt import is_interrupted

from .connection import Message, SandkeeperError
from .home import Home

OUR_FAILURE = 125
HERMES_DEFAULT_CWD = "/root"
POLL_SECONDS = 0.05
# Longer than sandkeeper's own deadlines for a kill and for a removal.
PATIENCE_SECONDS = 60


def _result_of(reply: Future[Message]) -> Message:
    try:
        return reply.result(PATIENCE_SECONDS)
    except TimeoutError:
        raise SandkeeperError(f"sandkeeper did not answer in {PATIENCE_SECONDS} s.") from None


class SandkeeperEnvironment(BaseEnvironment):
    """It replaces the base class's `execute`, which would save forwarded secrets in a file of the sandbox."""

    # Otherwise hermes cleans up after every turn.
    _persistent = True

    def __init__(self, home: Home, *, task: str, image: str | None, cwd: str, timeout: int) -> None:
        self._home = home
        self._sandbox = {"task": task, "image": image or None}
        # A cleanup ends the commands that began before it.
        self._cleanups = 0
        settings = _result_of(home.connection().call({"call": "describe"})[1])
        home.may_change_host = settings["mayChangeHost"]
        self.cleanup_stops_processes = not settings["isPersistent"]
        self._mounted_folder: str | None = settings["mountedFolder"]
        super().__init__(settings["cwd"] if cwd in ("", HERMES_DEFAULT_CWD) else self._inside(cwd), timeout)

    def execute(
        self,
        command: str,
        cwd: str = "",
        *,
        timeout: float | None = None,
        stdin_data: str | bytes | None = None,
        bounded_capture: bool = False,
        **_: object,
    ) -> Message:
        """A failure is a result too, because hermes answers an exception by running the command again."""
        variables = self._home.variables
        try:
            stdin = stdin_data.encode(errors="surrogateescape") if isinstance(stdin_data, str) else stdin_data
            request = {
                "call": "exec",
                **self._sandbox,
                "command": command,
                "cwd": self._inside(cwd or self.cwd),
                "shell": self._home.shell,
                "timeoutMs": 1000 * (timeout or self.timeout),
                "stdin": base64.b64encode(stdin).decode() if stdin else None,
                "passthrough": {name: variables.get(name) for name in sorted(get_all_passthrough())},
                "isForModel": bounded_capture,
            }
            result = self._run(request)
        except (SandkeeperError, OSError, UnicodeError) as error:
            result = {"output": f"[sandkeeper: {error}]", "returncode": OUR_FAILURE}
        if "cwd" in result:
            self.cwd = result["cwd"]
        # hermes reads `returncode`, and its guide for plug-ins names `exit_code`.
        return {**result, "exit_code": result["returncode"], "cwd_observed": "cwd" in result}

    def cleanup(self, *, force_remove: bool = False) -> None:
        self._cleanups += 1
        if force_remove or self._home.is_connected:
            _result_of(
                self._home.connection().call({"call": "stop" if force_remove else "release", **self._sandbox})[1]
            )

    def __del__(self) -> None:
        """The base class cleans up here, by when another environment may be using the task's sandbox."""

    def _inside(self, cwd: str) -> str:
        """hermes translates the folder that is mounted on /workspace only for its own Docker backend."""
        folder = self._mounted_folder
        return "/workspace" + cwd[len(folder) :] if folder and f"{cwd}/".startswith(f"{folder}/") else cwd

    def _run(self, request: Message) -> Message:
        connection, cleanups = self._home.connection(), self._cleanups
        activity = {"start": time.monotonic(), "last_touch": time.monotonic()}
        number, reply = connection.call(request)
        try:
            while not concurrent.futures.wait([reply], POLL_SECONDS).done:
                if is_interrupted() or self._cleanups != cleanups:
                    break
                touch_activity_if_due(activity, "terminal command running")
        finally:
            # After a KeyboardInterrupt too.
            if not reply.done():
                connection.cancel(number)
        return _result_of(reply)
