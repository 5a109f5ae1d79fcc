"""`driveagent scenarios`."""

import inspect
import json
import textwrap
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from driveagent_ros.cli.text import plain

if TYPE_CHECKING:
    from driveagent_ros.scenarios.declared_parameters import DeclaredParameter

WIDTH = 100


def scenarios(
    type_name: Annotated[
        str | None, typer.Argument(metavar="[TYPE]", help="One scenario type; all if left out.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """List the scenario types and their parameters, with units, defaults and ranges."""
    from driveagent_ros.scenarios.declared_parameters import declared_parameters
    from driveagent_ros.scenarios.registry import TYPES, scenario_class, type_names

    names = type_names() if type_name is None else [type_name]
    summaries = {
        name: inspect.cleandoc(scenario_class(name).__doc__ or "").split("\n\n")[0] for name in names
    }
    if as_json:
        rows = [
            {
                "type": name,
                "description": summary,
                "official": name in TYPES,
                "parameters": list(map(asdict, declared_parameters(name).values())),
            }
            for name, summary in summaries.items()
        ]
        print(json.dumps({"types": rows}, indent=2))
        return
    for name, summary in summaries.items():
        lines = textwrap.wrap(f"{name}: {summary}".removesuffix(": "), WIDTH)
        for parameter in declared_parameters(name).values():
            lines.append(f"  {_facts(parameter)}")
            reader = "reads it" if parameter.read_by_scenario_runner else "would ignore it"
            text = (
                f"{parameter.description} ScenarioRunner {reader}."
                if name in TYPES
                else parameter.description
            )
            lines += textwrap.wrap(text, WIDTH, initial_indent=" " * 6, subsequent_indent=" " * 6)
        if not declared_parameters(name):
            lines.append("  It has no parameters.")
        print(plain("\n".join(lines)), end="\n" if name == names[-1] else "\n\n")


def _facts(parameter: "DeclaredParameter") -> str:
    default, unit = parameter.default, f" {parameter.unit}" if parameter.unit else ""
    if default is None:
        start = f"{parameter.name}, {'required' if parameter.required else 'optional'}"
    elif parameter.kind == "range":
        start = f"{parameter.name} = {default['from']:g} to {default['to']:g}{unit}"
    else:
        start = f"{parameter.name} = {format(default, 'g') if isinstance(default, float) else default}{unit}"
    search = "; search {:g}..{:g}".format(*parameter.search) if parameter.search else ""
    return f"{start}  (takes {parameter.allowed}{search})"
