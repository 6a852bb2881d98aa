"""Gives hermes 0.19.0, the newest on PyPI, the interface for terminal plug-ins that later releases document.

It follows website/docs/developer-guide/terminal-environment-plugin.md. All else is the real hermes.
As a program, this is the `hermes` command with that interface.
"""

import abc
import os
import re
import sys
import types

providers = {}


class TerminalEnvironmentProvider(abc.ABC):
    @property
    @abc.abstractmethod
    def name(self): ...

    @abc.abstractmethod
    def is_available(self): ...

    @abc.abstractmethod
    def create_environment(self, *, cwd, timeout, task_id="default", image=None, container_config=None, **kwargs): ...


def add():
    from hermes_cli import plugins
    from tools import approval, terminal_tool
    from tools.registry import registry

    module = sys.modules["agent.terminal_env_provider"] = types.ModuleType("agent.terminal_env_provider")
    module.TerminalEnvironmentProvider = TerminalEnvironmentProvider
    plugins.VALID_HOOKS.update({"pre_command", "agent_loop_stopped"})
    built_in = terminal_tool._create_environment

    def register(_, provider):
        assert isinstance(provider, TerminalEnvironmentProvider)
        assert re.fullmatch("[a-z0-9_]+", provider.name)
        providers[provider.name] = provider
        if provider.is_container:
            terminal_tool._CONTAINER_BACKENDS |= {provider.name}

    def create(env_type, image, cwd, timeout, task_id="default", **others):
        if env_type not in providers:
            return built_in(env_type, image, cwd, timeout, task_id=task_id, **others)
        return providers[env_type].create_environment(
            cwd=cwd, timeout=timeout, task_id=task_id, image=image, container_config={}, of_a_later_release=True
        )

    def is_available():
        return providers[os.environ["TERMINAL_ENV"]].is_available()

    plugins.PluginContext.register_terminal_environment_provider = register
    terminal_tool._create_environment = create
    terminal_tool.check_terminal_requirements = registry.get_entry("terminal").check_fn = is_available
    approval._should_skip_container_guards = lambda env_type, **_: providers[env_type].skip_container_guards


if __name__ == "__main__":
    from hermes_cli.main import main

    add()
    main()
