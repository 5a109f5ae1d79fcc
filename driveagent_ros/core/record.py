"""The base of every message and setting."""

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
