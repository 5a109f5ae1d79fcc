"""Agents and back ends on a scripted chat server, and the fixtures that their tests share."""

from types import SimpleNamespace

import pytest

from driveagent_ros.agent.agent import Agent
from driveagent_ros.agent.backends import chat_client, load_backend
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.tools.client import LocalToolClient

from support import samples
from support.chat_server import serving
from support.tiny_models import conversation

KEY = "sk-test/0123456789abcdef"
CALL = (
    "<call_tool><tool_name>RoI_Inspection</tool_name>"
    '<params>{"view_index": "front", "bbox": [0, 0, 200, 100]}</params></call_tool>'
)
REQUESTS = conversation((56, 56), (84, 56))
FRAME = samples.frame()


def backend(url, **fields):
    return load_backend(PolicySettings(model=url, **fields))


def agent_of(url, **fields):
    settings = PolicySettings(**{"model": url, "mode": "text", "tools": "simulator", **fields})
    return Agent(settings, LocalToolClient(settings))


@pytest.fixture
def pauses(monkeypatch):
    """Those between retries, which are noted and not waited for."""
    noted = []
    clock = SimpleNamespace(sleep=noted.append, perf_counter=lambda: sum(noted), time=lambda: 0.0)
    monkeypatch.setattr(chat_client, "time", clock)
    return noted


@pytest.fixture
def key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


@pytest.fixture
def scripted():
    with serving() as server:
        yield server
