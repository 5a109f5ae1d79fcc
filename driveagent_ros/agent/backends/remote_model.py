"""A second model behind a URL, beside the one that drives: a teacher or a judge."""

from driveagent_ros.agent.backends.server import ServerBackend
from driveagent_ros.core.errors import InputError, ServerError
from driveagent_ros.core.settings import PolicySettings


def connect(role: str, url: str, model: str | None, temperature: float | None = None) -> ServerBackend:
    """Connects to the server of a teacher or a judge. A refusal names the role's own flags."""
    try:
        return ServerBackend(url, PolicySettings(model=url, served_model=model, temperature=temperature))
    except (InputError, ServerError) as error:
        raise InputError(f"--{role}: {error}".replace("--served-model", f"--{role}-model")) from error
