"""The code and the weights that a policy's settings name, so that a resumed run can tell a change."""

from pathlib import Path

from driveagent_ros.agent.adapter_config import BUNDLED_DRIVER
from driveagent_ros.core import plugins
from driveagent_ros.core.digests import path_digest
from driveagent_ros.core.settings import PolicySettings


def plugin_digests(settings: PolicySettings) -> dict[str, str]:
    found = plugins.digests("policies", settings.policy)
    if settings.policy == "vlm":
        found |= plugins.digests("backends", settings.model.partition(":")[0])
        for name in (settings.extra_tools or "").split(","):
            found |= plugins.digests("tools", name.strip())
    return found


def weight_digests(settings: PolicySettings, details: dict[str, str]) -> dict[str, str]:
    """The digests of the models' weights. `details` resolves `auto`, and a hub model has its commit."""
    if settings.policy != "vlm":
        return {}
    adapter = details.get("adapter", settings.adapter)
    names = {
        "model": details.get("model", settings.model),
        "adapter": str(BUNDLED_DRIVER) if adapter == "bundled" else adapter,
        **(
            {"detector": settings.detector, "depth model": settings.depth_model}
            if settings.uses_tools
            else {}
        ),
    }
    return {what: digest for what, name in names.items() if name and (digest := _weights_digest(name))}


def _weights_digest(name: str) -> str | None:
    if (folder := Path(name).expanduser()).is_dir():
        return path_digest(folder)
    from huggingface_hub import try_to_load_from_cache

    for config in ("config.json", "adapter_config.json"):
        try:
            cached = try_to_load_from_cache(name, config)
        except ValueError:  # It is a URL, or a plug-in's own name.
            return None
        if isinstance(cached, str):
            return Path(cached).parent.name
    return None
