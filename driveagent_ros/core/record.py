"""The base of every message and setting."""

from difflib import get_close_matches
from typing import Any, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

MAX_SHOWN_CHARACTERS = 60


class Record(BaseModel):
    """A frozen pydantic model that survives JSON exactly, so that a drive is the same on every transport."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, ser_json_bytes="base64", val_json_bytes="base64"
    )


def explain(error: ValidationError) -> str:
    """The first error of a validation, on one line."""
    fault = error.errors()[0]
    name = ".".join(map(str, fault["loc"]))
    if fault["type"] == "missing":
        return f"{name} is missing"
    if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return f"{name} is not known"
    reason = fault["msg"].removeprefix("Value error, ")
    shown = repr(fault["input"])
    if isinstance(fault["input"], list | dict) and len(shown) > MAX_SHOWN_CHARACTERS:
        shown = "as given"
    return f"{name} cannot be {shown}: {reason[0].lower()}{reason[1:]}" if name else reason


def explain_keys(error: ValidationError, kind: type[BaseModel]) -> str:
    """A sentence on a file that a user typed. A misspelt key comes before the key that it leaves missing."""
    for fault in error.errors():
        if fault["type"] == "extra_forbidden":
            *sections, key = fault["loc"]
            section = kind
            for name in sections:
                if isinstance(name, str):
                    section = _models(section.model_fields[name].annotation)[0]
            if alike := get_close_matches(str(key), section.model_fields, n=1):
                return f"{'.'.join(map(str, fault['loc']))} is not known. Did you mean {alike[0]}?"
    return f"{explain(error)}."


def _models(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for part in get_args(annotation) for model in _models(part)]
