"""An agent whose model gives the replies that a test dictates."""

from driveagent_ros.agent.agent import Agent
from driveagent_ros.agent.backend import Backend, ModelError
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.tools.client import LocalToolClient

from support import samples

PLAN = f"<meta actions>{['Decelerate, Left Turn'] * 4}</meta actions>"
FRAME = samples.frame(speed_mps=5.0)


class DictatedBackend(Backend):
    def __init__(self, replies):
        super().__init__("dictated", PolicySettings())
        self.replies, self.requests = list(replies), []

    def reply(self, request):
        self.requests.append(request)
        if not self.replies:
            raise ModelError("the model has nothing more to say")
        return self.replies.pop(0)


def agent_of(*replies, **options):
    chosen, backend = PolicySettings(**{"tools": "simulator", **options}), DictatedBackend(replies)
    return Agent(chosen, LocalToolClient(chosen), backend), backend


def words(request, turn=slice(None)):
    return "".join(part for t in request.turns[turn] for part in t.parts if isinstance(part, str))
