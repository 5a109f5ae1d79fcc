"""An adapter's `driver.json`: which layers of the base model it uses, and at which sizes it sees images."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from driveagent_ros.core.record import Record

CONFIG_FILE, PROMPT_FILE = "driver.json", "prompt.jinja"
FORMAT_VERSION = 2
BUNDLED_DRIVER = Path(__file__).parent / "driver"
Side = Annotated[int, Field(ge=28, le=4096)]


class AdapterConfig(Record):
    """The settings that an adapter was trained with. A field that is None keeps the base model's value."""

    version: Literal[1, 2] = 1
    """An adapter of version 1 was taught that four Accelerates are an ordinary start, and not a sprint."""
    model: str | None = None
    """The base model's hub name or folder."""
    vision_layers: int | None = Field(None, ge=1)
    small_encoder: bool = False
    """Whether the adapter brings a vision encoder of its own."""
    text_layers: int | None = Field(None, ge=1)
    sharp_px: tuple[Side, Side] | None = None
    glance_px: tuple[Side, Side] | None = None
    temperature: float | None = Field(None, ge=0, le=10)
    max_sentences: int | None = Field(None, ge=1, le=20)
