"""What this process knows of one hermes home. A gateway may serve several."""

import os
import re
import secrets
import threading
from collections.abc import Mapping
from pathlib import Path

from gateway.session_context import get_session_env
from hermes_constants import get_hermes_home

from .connection import Connection

_FINDS_THE_ENGINE = re.compile(r"PATH|HOME|USER|TMPDIR|SSH_AUTH_SOCK|HERMES_DOCKER_BINARY|(XDG|DOCKER|CONTAINERS?)_\w+")


class Home:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # The chat for which each task was opened.
        self.chats: dict[str, str] = {}
        self.may_change_host = True
        self._connection: Connection | None = None
        self._start_afresh()

    @property
    def variables(self) -> Mapping[str, str]:
        """This process has the settings and secrets of the profile that launched it, which are not for another."""
        if Path(os.environ.get("HERMES_HOME", "").strip() or "~/.hermes").expanduser().resolve() == self.folder:
            return os.environ
        return {name: value for name, value in os.environ.items() if _FINDS_THE_ENGINE.fullmatch(name)}

    @property
    def is_connected(self) -> bool:
        return self._connection is not None and self._connection.is_open

    def connection(self) -> Connection:
        with self._lock:
            if self._connection is None or not self._connection.is_open:
                self._connection = Connection(self.folder, dict(self.variables))
            return self._connection

    def _start_afresh(self) -> None:
        if self._connection is not None:
            self._connection.disown()
        self._lock = threading.Lock()
        # As in hermes, one process's exports don't reach another that shares its container.
        self.shell = f"hermes-{secrets.token_hex(6)}"


_homes: dict[Path, Home] = {}


def current_home() -> Home:
    folder = get_hermes_home().expanduser().resolve()
    return _homes.get(folder) or _homes.setdefault(folder, Home(folder))


def current_chat() -> str:
    """Empty outside a gateway."""
    return get_session_env("HERMES_SESSION_KEY", "")


def _after_fork() -> None:
    for home in _homes.values():
        home._start_afresh()


os.register_at_fork(after_in_child=_after_fork)
