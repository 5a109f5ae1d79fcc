"""What the launch files share: an argument for each setting, and nodes that end together."""

import atexit
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from ament_index_python.packages import get_package_share_path
from launch.action import Action
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.events.process import ProcessExited
from launch.launch_context import LaunchContext
from launch.launch_description import LaunchDescription
from launch_ros.actions import Node
from pydantic import ValidationError

from driveagent_ros.core.documents import parse_yaml
from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.core.files import MAX_TYPED_BYTES, read_limited
from driveagent_ros.core.record import Record, explain
from driveagent_ros.core.rig import DEFAULT_RIG, Rig
from driveagent_ros.core.rig_file import read_rig
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.core.vehicle import HERO
from driveagent_ros.nodes import dds, parameters
from driveagent_ros.nodes.rviz.layout import fitted

R = TypeVar("R", bound=Record)
PACKAGE = "driveagent_ros"
# Time for the bridge to clear the world and write the report after Ctrl-C.
SIGTERM_TIMEOUT_S = "30"
COMMON = {
    "rviz": ("false", "Open RViz, and keep everything up until it is closed"),
    "namespace": ("", "A namespace for every node"),
    "params_file": ("", "A file laid out like config/defaults.yaml. Arguments win"),
}


class Stack:
    """Reads a launch file's arguments as settings, and makes the nodes that take them."""

    def __init__(self, given: Mapping[str, str]) -> None:
        self.given = given
        self.rviz = _parse_bool("rviz", given.get("rviz", "false"))
        self._namespace = given.get("namespace") or None
        self._saved = _read(Path(given["params_file"]).expanduser()) if given.get("params_file") else {}

    def settings(self, kind: type[R], **defaults: Any) -> R:
        names = parameters.values(kind())
        values = {name: value for name, value in {**self._saved, **self.given}.items() if name in names}
        try:
            return kind.model_validate(
                defaults | {name: value for name, value in values.items() if value != ""}
            )
        except ValidationError as error:
            raise InputError(f"The argument {explain(error)}.") from error

    def node(
        self,
        executable: str,
        settings: Record,
        kind: type[Record],
        sim_time: bool = True,
        remappings: Iterable[tuple[str, str]] = (),
        also: Record | None = None,
        ros_arguments: Iterable[str] = (),
    ) -> Node:
        """Makes a node. Its parameters are those of `settings` that `kind` has, and all of `also`."""
        values = {
            name: value for name, value in parameters.values(settings).items() if name in kind.model_fields
        } | parameters.values(also or Record())
        return Node(
            package=PACKAGE,
            executable=executable,
            namespace=self._namespace,
            parameters=[
                {name: value for name, value in values.items() if value != ""} | {"use_sim_time": sim_time}
            ],
            remappings=list(remappings),
            ros_arguments=list(ros_arguments),
            output="screen",
            sigterm_timeout=SIGTERM_TIMEOUT_S,
            on_exit=self._on_exit,
        )

    def viewer(
        self,
        *arguments: str,
        layout: str = "driveagent",
        sim_time: bool = True,
        remappings: Iterable[tuple[str, str]] = (),
        rig: Rig = DEFAULT_RIG,
        ego: str = HERO,
        shows_privileged: bool = True,
    ) -> list[Node]:
        if not self.rviz:
            return []
        # It must outlast RViz.
        folder = Path(tempfile.mkdtemp(prefix="driveagent-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        config = get_package_share_path(PACKAGE) / "rviz" / f"{layout}.rviz"
        if (rig, ego) != (DEFAULT_RIG, HERO):
            text, config = config.read_text(encoding="utf-8"), folder / config.name
            config.write_text(fitted(text, rig, ego, shows_privileged), encoding="utf-8")
        return [
            Node(
                package="rviz2",
                executable="rviz2",
                namespace=self._namespace,
                arguments=["-d", str(config), *arguments],
                parameters=[{"use_sim_time": sim_time}],
                remappings=list(remappings),
                # It keeps RViz on loopback, as our own nodes do by themselves.
                additional_env=dds.third_party_environment(folder / "profile.xml"),
                on_exit=Shutdown(reason="RViz was closed"),
            )
        ]

    def _on_exit(self, event: ProcessExited, context: LaunchContext) -> list[Action]:
        if context.is_shutdown:
            return []
        if event.returncode:
            # Only an exception makes `ros2 launch` itself exit with a failure.
            raise RunError(f"{event.process_name} ended with status {event.returncode}.")
        return [] if self.rviz else [Shutdown(reason=f"{event.process_name} has finished")]


def launch_description(
    build: Callable[[Stack], list[Node]],
    arguments: Mapping[str, tuple[str, str]],
    open_suffixes: tuple[str, ...] = (),
) -> LaunchDescription:
    """Builds a launch description. `arguments` holds a default and a description for each name.

    `build` also gets, and must check, any argument whose name ends in one of `open_suffixes`.
    """
    arguments = {**arguments, **COMMON}
    given: dict[str, str] = {}

    def before_defaults(context: LaunchContext) -> None:
        found = context.launch_configurations
        given.update(
            {name: found[name] for name in found if name in arguments or name.endswith(open_suffixes)}
        )
        typed = {word.partition(":=")[0] for word in context.argv if ":=" in word}
        if complaint := parameters.misspelt(typed & found.keys() - given.keys(), arguments):
            raise InputError(complaint)

    declared = [
        DeclareLaunchArgument(name, default_value=value, description=text)
        for name, (value, text) in arguments.items()
    ]
    return LaunchDescription(
        [
            OpaqueFunction(function=before_defaults),
            *declared,
            OpaqueFunction(function=lambda _: build(Stack(given))),
        ]
    )


def arguments_of(settings: Record, without: Iterable[str] = ()) -> dict[str, tuple[str, str]]:
    fields = type(settings).model_fields
    return {
        name: (str(value).lower() if isinstance(value, bool) else str(value), fields[name].description or "")
        for name, value in parameters.values(settings).items()
        if name not in without
    }


def rig_of(settings: PolicySettings) -> Rig:
    """The rig that an agent node with these settings will have."""
    if settings.rig:
        return read_rig(settings.rig)
    from driveagent_ros.policies.rig_choice import declared_rig
    from driveagent_ros.policies.runner import policy_class  # It brings every policy.

    return declared_rig(policy_class(settings.policy), settings.policy) or DEFAULT_RIG


def _parse_bool(name: str, text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise InputError(f"The argument {name} must be true or false, not {text!r}.")
    return text.lower() in ("true", "1")


def _read(path: Path) -> dict[str, Any]:
    data = read_limited(path, "parameter file", MAX_TYPED_BYTES)
    document = parse_yaml(data, path, typed_under=["ros__parameters"])
    match document:
        case {"/**": {"ros__parameters": dict(values)}, **others} if not others:
            if complaint := parameters.unknown(map(str, values)):
                raise InputError(f"In {path}: {complaint}")
            return values
    raise InputError(f"{path} must hold one section, `/**: ros__parameters:`, as config/defaults.yaml does.")
