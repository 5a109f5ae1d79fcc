"""`--policy-arg`: text from the command line, as the keyword arguments of a policy's constructor."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from driveagent_ros.core.errors import InputError

Parameter = inspect.Parameter


def keyword_arguments(kind: type, given: Mapping[str, str], policy: str) -> dict[str, Any]:
    """Converts each value to its parameter's annotated type, or else to the type of its default."""
    signature = list(inspect.signature(kind).parameters.values())
    if not signature:
        raise InputError(
            f"The constructor of the {policy} policy must take the settings as its first argument."
        )
    variable = Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD
    named = {each.name: each for each in signature[1:] if each.kind not in variable}
    takes_any = any(each.kind == Parameter.VAR_KEYWORD for each in signature)
    if not takes_any and (unknown := given.keys() - named.keys()):
        known = ", ".join(named) or "none"
        raise InputError(f"--policy-arg {min(unknown)} is not known. The {policy} policy takes {known}.")
    for name, parameter in named.items():
        if parameter.default is Parameter.empty and name not in given:
            raise InputError(f"The {policy} policy needs --policy-arg {name}=VALUE.")
    types = {
        name: type(each.default) for name, each in named.items() if each.default not in (None, each.empty)
    }
    with suppress(NameError):  # An annotation may name what is imported only for a type checker.
        types |= get_type_hints(kind.__init__)  # type: ignore[misc]
    return {name: _converted(name, text, types.get(name, str)) for name, text in given.items()}


def _converted(name: str, text: str, kind: Any) -> Any:
    try:
        adapter = TypeAdapter(kind)
    except PydanticUserError:
        return text
    try:
        return adapter.validate_python(text)
    except ValidationError as error:
        with suppress(ValidationError):
            return adapter.validate_json(text)
        reason = error.errors()[0]["msg"]
        raise InputError(
            f"--policy-arg {name} cannot be {text!r}: {reason[0].lower()}{reason[1:]}."
        ) from error
