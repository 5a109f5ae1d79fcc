"""The model back ends. Each is imported only when chosen, since torch alone takes seconds."""

import re

from driveagent_ros.agent.backend import Backend
from driveagent_ros.core import plugins
from driveagent_ros.core.settings import PolicySettings


def is_url(model: str) -> bool:
    """Whether `--model` is a URL.

    A mistyped one counts, since other messages would repeat it, with any password that it holds.
    """
    return bool(re.match(r"\s*(https?:|[a-z]+://|[^/:]+:[^/]*@)", model, re.IGNORECASE))


def load_backend(settings: PolicySettings) -> Backend:
    plugin, _, name = settings.model.partition(":")
    if plugin in plugins.names("backends"):
        backend: Backend = plugins.load("backends", plugin)(name, settings)
        return backend
    if is_url(settings.model):
        from driveagent_ros.agent.backends.server import ServerBackend

        return ServerBackend(settings.model, settings)
    from driveagent_ros.agent.backends.local import load_local

    return load_local(settings)
