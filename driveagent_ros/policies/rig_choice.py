"""Settles which rig a policy drives with, and which of its sensors the policy reads."""

from collections.abc import Collection, Sequence
from pathlib import Path

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.messages import PolicyInfo
from driveagent_ros.core.policy import Policy
from driveagent_ros.core.rig import Rig
from driveagent_ros.core.rig_file import read_rig, rig_of
from driveagent_ros.core.settings import PolicySettings


def with_rig(profile: PolicyInfo, policy: Policy, settings: PolicySettings) -> PolicyInfo:
    """`--rig` wins over the policy's own rig, but must have each sensor that the policy reads."""
    declared = declared_rig(policy, settings.policy)
    rig = read_rig(settings.rig) if settings.rig or not declared else declared
    views = policy.needs_views or profile.needs_views
    others = policy.needs_sensors
    if declared:
        views = _only(views) or tuple(declared.cameras)
        others = _only(others) or tuple(declared.sensors)
    views = _chosen(views, rig.cameras, "RGB camera", settings.policy)
    others = _chosen(others, rig.sensors, "sensor other than an RGB camera", settings.policy)
    for name in others:
        if declared and name in declared.sensors and declared.sensors[name].type != rig.sensors[name].type:
            raise InputError(
                f"The {settings.policy} policy declares {name} as a {declared.sensors[name].type}, "
                f"and {settings.rig} has it as a {rig.sensors[name].type}."
            )
    privileged = [f"{name} ({rig.sensors[name].type})" for name in others if rig.sensors[name].is_privileged]
    return profile.model_copy(
        update={
            "rig": rig,
            "reads": (*views, *others),
            "needs_views": bool(views),
            "privileged": (*profile.privileged, *privileged),
        }
    )


def declared_rig(policy: Policy | type[Policy], name: str) -> Rig | None:
    if isinstance(policy.needs_rig, Path | str):
        return read_rig(Path(policy.needs_rig).expanduser())
    return None if policy.needs_rig is None else rig_of(policy.needs_rig, f"the needs_rig of {name}")


def _only(needs: bool | Sequence[str]) -> Sequence[str]:
    return needs if isinstance(needs, Collection) else ()


def _chosen(needs: bool | Sequence[str], present: Collection[str], kind: str, policy: str) -> tuple[str, ...]:
    needs_all = needs and not _only(needs)
    if needs_all and not present:
        raise InputError(f"The {policy} policy needs a rig with some {kind}. Give one with --rig.")
    ids = (needs,) if isinstance(needs, str) else tuple(present if needs_all else _only(needs))
    if absent := [name for name in ids if name not in present]:
        has = f"It has {', '.join(present)}." if present else "Give one that has with --rig."
        raise InputError(f"The {policy} policy reads {absent[0]!r}, and the rig has no such {kind}. {has}")
    return ids
