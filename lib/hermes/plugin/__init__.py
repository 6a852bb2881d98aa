"""hermes-agent's terminal backend `sandkeeper`. `sandkeeper hermes-install` puts this folder in place."""

from collections.abc import Callable
from typing import Protocol


class PluginContext(Protocol):
    def register_terminal_environment_provider(self, provider: object) -> object: ...
    def register_hook(self, hook_name: str, callback: Callable[..., None]) -> object: ...


def register(ctx: PluginContext) -> None:
    if not hasattr(ctx, "register_terminal_environment_provider"):
        raise RuntimeError("This hermes takes no terminal backend from a plug-in. Update it to 0.20.6 or later.")
    from .provider import SandkeeperProvider
    from .slash_commands import SlashCommands

    ctx.register_terminal_environment_provider(SandkeeperProvider())
    commands = SlashCommands()
    ctx.register_hook("pre_command", commands.pre_command)
    ctx.register_hook("agent_loop_stopped", commands.agent_loop_stopped)
    ctx.register_hook("on_session_reset", commands.on_session_reset)
