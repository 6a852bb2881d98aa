"""What hermes asks about the backend, and its way to a task's environment."""

import logging

from agent.terminal_env_provider import TerminalEnvironmentProvider

from .connection import SandkeeperError, installed_command
from .environment import SandkeeperEnvironment
from .home import current_chat, current_home

logger = logging.getLogger(__name__)


class SandkeeperProvider(TerminalEnvironmentProvider):
    name = "sandkeeper"
    display_name = "sandkeeper"
    description = "Run commands in a Docker or Podman container that sandkeeper keeps."
    env_description = "a Linux container"
    is_remote = True
    is_container = True
    session_isolated_when_nonpersistent = True
    # The probe would start a second container only to read its `uname`.
    probe_at_prompt_build = False
    cache_path_base = "/root/.hermes"

    @property
    def skip_container_guards(self) -> bool:
        """hermes must go on asking before a dangerous command where that could reach the user's own files."""
        return not current_home().may_change_host

    @property
    def default_cwd(self) -> str | None:
        mounts = current_home().variables.get("TERMINAL_DOCKER_MOUNT_CWD_TO_WORKSPACE", "")
        return "/workspace" if mounts.lower() in ("true", "1", "yes") else None

    def is_available(self) -> bool:
        try:
            installed_command()
        except SandkeeperError as error:
            logger.error("%s", error)
            return False
        return True

    def create_environment(
        self, *, cwd: str, timeout: int, task_id: str = "default", image: str | None = None, **_: object
    ) -> SandkeeperEnvironment:
        home = current_home()
        environment = SandkeeperEnvironment(home, task=task_id, image=image, cwd=cwd, timeout=timeout)
        home.chats[task_id] = current_chat()
        return environment
