"""/stop and /reset, pieced together from the hooks that hermes has."""

import logging
import time
from concurrent.futures import Future
from typing import NamedTuple

from .connection import Message
from .home import Home, current_chat, current_home

SHARED_TASK = "default"
# How long hermes waits for a /new or a /reset to be confirmed.
CONFIRM_SECONDS = 300

logger = logging.getLogger(__name__)


class Asked(NamedTuple):
    home: Home
    is_reset: bool
    at: float


def _tasks_of(home: Home, chat: str) -> set[str]:
    """A chat is never given the sandbox that others share. The command line's is ""."""
    opened = {task for task, owner in home.chats.copy().items() if owner == chat}
    if not opened and home.variables.get("TERMINAL_ENV") == "sandkeeper":
        # The sandbox may be from before this process started.
        opened = {f"session:{chat}" if chat else SHARED_TASK}
    return opened - {SHARED_TASK} if chat else opened


def _log_failure(reply: Future[Message]) -> None:
    if error := reply.exception():
        logger.error("sandkeeper: %s", error)


def _send(call: str, home: Home, chat: str) -> None:
    for task in _tasks_of(home, chat):
        home.connection().call({"call": call, "task": task})[1].add_done_callback(_log_failure)


class SlashCommands:
    def __init__(self) -> None:
        self._asked: dict[str, Asked] = {}

    def pre_command(
        self, *, command: str = "", alias_used: str = "", surface: str = "", session_key: str = "", **_: object
    ) -> None:
        if surface != "cli" and not session_key:
            return
        chat = current_chat() if surface == "cli" else session_key
        if command == "stop":
            _send("stop", current_home(), chat)
        elif command == "new":
            # hermes has one command for /new and /reset, and has yet to ask the user whether to go on.
            self._asked[chat] = Asked(current_home(), alias_used.lower() == "reset", time.monotonic())

    def agent_loop_stopped(self, *, session_key: str = "", invalidation_reason: str = "", **_: object) -> None:
        """A gateway fires this in place of `pre_command` while a turn is running."""
        if not session_key:
            return
        if invalidation_reason.startswith("stop_command"):
            _send("stop", current_home(), session_key)
        else:
            self._asked[session_key] = Asked(current_home(), False, time.monotonic())

    def on_session_reset(self, *, reason: str = "", **_: object) -> None:
        """It does not name the chat, so files move to the trash only if no other chat can be meant."""
        if reason != "new_session":
            return
        asked, self._asked = self._asked, {}
        recent = {chat: entry for chat, entry in asked.items() if time.monotonic() - entry.at < CONFIRM_SECONDS}
        for chat, entry in recent.items():
            if entry.is_reset and len(recent) == 1:
                _send("reset", entry.home, chat)
            elif entry.is_reset:
                logger.warning("sandkeeper: several chats began a new session at once, so no sandbox was reset.")
