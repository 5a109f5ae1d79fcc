"""An adapter's `driver.json`: which layers of the base model it uses, and at which sizes it sees images."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, model_validator

from driveagent_ros.core.record import Record

CONFIG_FILE, PROMPT_FILE, ENCODER_FILE = "driver.json", "prompt.jinja", "encoder.safetensors"
WORDS_FILE = "words.json"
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
    object_encoder: bool = False
    """Either says that the adapter brings a vision encoder of its own, and of which kind."""
    text_layers: int | None = Field(None, ge=1)
    sharp_px: tuple[Side, Side] | None = None
    glance_px: tuple[Side, Side] | None = None
    temperature: float | None = Field(None, ge=0, le=10)
    max_sentences: int | None = Field(None, ge=1, le=20)
    known_words: bool = False
    """Whether its sentences are made only of the tokens in `words.json`, which it was taught."""

    @property
    def has_encoder(self) -> bool:
        return self.small_encoder or self.object_encoder

    @model_validator(mode="after")
    def _has_one_encoder(self) -> "AdapterConfig":
        if self.small_encoder and self.object_encoder:
            raise ValueError("small_encoder and object_encoder cannot both be true")
        return self
