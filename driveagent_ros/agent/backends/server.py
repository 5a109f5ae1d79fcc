"""A model behind an OpenAI-compatible server: vLLM, Ollama, `transformers serve` or a hosted one."""

import base64
import logging
import os
import re
from typing import Any
from urllib.parse import quote, urlsplit

import openai

from driveagent_ros.agent.backend import MAX_TURN_TOKENS, Backend, ModelError, Part, Request, Turn
from driveagent_ros.agent.dialect import CALL_END, PLAN_END
from driveagent_ros.core import pictures
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.settings import PolicySettings

KEY_VARIABLE = "OPENAI_API_KEY"
# The client insists on a key, and a local server ignores it.
NO_KEY = "none"
# Shorter keys are stand-ins such as "x" or "EMPTY", and hiding those in an answer would mangle its words.
SECRET_CHARACTERS = 8
MAX_REASON_CHARACTERS = 300
MAX_LISTED_MODELS = 20
END_BY_START = {"<call_tool>": CALL_END, "<meta actions>": PLAN_END}
# The client lets a body of the wrong shape through, or fails to decode it.
FAILURES = (openai.OpenAIError, ValueError, TypeError, AttributeError, LookupError)


class ServerBackend(Backend):
    def __init__(self, url: str, settings: PolicySettings) -> None:
        self._url = _checked(url)
        super().__init__(self._url, settings)
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not re.fullmatch(r"[!-~]*", self._key):
            raise InputError(f"{KEY_VARIABLE} holds a space or a character that no key has.")
        # Below this level the client logs what the server sent, which may repeat the key.
        logging.getLogger("openai").setLevel(logging.INFO)
        self._client = openai.OpenAI(
            base_url=self._url,
            api_key=self._key or NO_KEY,
            timeout=settings.model_timeout_s,
            max_retries=settings.model_retries,
            # After an error a server may drop the connection unannounced, and fail the next request with it.
            default_headers={"Connection": "close"},
        )
        self._takes_stop: bool | None = None
        """Unknown until the first answer."""
        self._is_failing = False
        self._name = self._choose_model()
        self.details["served_model"] = self._hide_key(self._name)

    def reply(self, request: Request) -> str:
        with request.stopwatch.part("prompt"):
            messages = [_message(turn) for turn in request.turns]
        try:
            with request.stopwatch.part("server"):
                choice = self._complete(messages, request.seed).choices[0]
            may_be_stripped = self._takes_stop and choice.finish_reason in ("stop", None)
            text = end_turn(choice.message.content or "", bool(may_be_stripped))
        except FAILURES as error:
            self._is_failing = True
            # No cause is attached, since a traceback would print it, key and all.
            raise ModelError(f"the model server at {self._url} {self._reason(error)}") from None
        self._is_failing = False
        return self._hide_key(text) if len(self._key) >= SECRET_CHARACTERS else text

    def _complete(self, messages: list[Any], seed: int) -> Any:
        options: dict[str, Any] = {
            "model": self._name,
            "messages": messages,
            "max_tokens": MAX_TURN_TOKENS,
            "temperature": self.temperature,
            "seed": seed,
        }
        once = self._client.with_options(max_retries=0)
        # A server that has gone away costs each later decision one time-out, not several.
        client = once if self._is_failing else self._client
        if self._takes_stop is False:
            return client.chat.completions.create(**options)
        try:
            completion = client.chat.completions.create(**options, stop=[CALL_END, PLAN_END])
        except (openai.BadRequestError, openai.UnprocessableEntityError, openai.InternalServerError):
            if self._takes_stop:
                raise
            # Stop strings only save time, and `transformers serve` fails on them with a vision model.
            completion = once.chat.completions.create(**options)
            self._takes_stop = False
        else:
            self._takes_stop = True
        return completion

    def _choose_model(self) -> str:
        wanted = self.settings.served_model
        try:
            names = sorted(str(model.id) for model in self._client.models.list().data)
        except FAILURES as error:
            if wanted and isinstance(error, openai.APIStatusError) and error.status_code in (403, 405, 501):
                return wanted  # Some keys and gateways allow chat and no listing.
            raise InputError(
                f"The model server at {self._url} {self._reason(error)}.{self._hint(error)}"
            ) from None
        if not wanted and len(names) == 1:
            return names[0]
        # Ollama lists "llava:latest" and answers to "llava".
        if wanted and (not names or {wanted, f"{wanted}:latest"} & set(names)):
            return wanted
        listed = ", ".join(names[:MAX_LISTED_MODELS] + ["..."] * (len(names) > MAX_LISTED_MODELS)) or "none"
        problem = f"has no model {wanted!r}" if wanted else "needs --served-model"
        raise InputError(f"The model server at {self._url} {problem}; it lists {self._hide_key(listed)}.")

    def _reason(self, error: Exception) -> str:
        if isinstance(error, openai.APITimeoutError):
            return f"did not answer within {self.settings.model_timeout_s:g} s"
        if isinstance(error, openai.APIConnectionError):
            return "cannot be reached"
        if isinstance(error, openai.APIStatusError):
            body = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
            # Hidden before it is cut, or the cut could leave a part of the key.
            said = " ".join(self._hide_key(str(body or "")).split())[:MAX_REASON_CHARACTERS]
            return f"answered with HTTP {error.status_code}: {said}".rstrip(":. ")
        return "did not answer as an OpenAI-compatible server does"

    def _hint(self, error: Exception) -> str:
        if isinstance(error, openai.AuthenticationError):
            return f" Check {KEY_VARIABLE}."
        if not isinstance(error, openai.APIConnectionError) and not self._url.endswith("/v1"):
            return " Such a URL usually ends in /v1."
        return ""

    def _hide_key(self, text: str) -> str:
        if not self._key:
            return text
        spellings = "|".join(
            map(re.escape, (self._key, quote(self._key, safe=""), self._key.replace("/", r"\/")))
        )
        whole_word = rf"(?<!\w)({spellings})(?!\w)"
        return re.sub(spellings if len(self._key) >= SECRET_CHARACTERS else whole_word, "[key]", text)


def end_turn(text: str, may_be_stripped: bool) -> str:
    """Up to and including the first stop string, whether the server kept it, stripped it or wrote past it."""
    if ends := [text.index(end) + len(end) for end in END_BY_START.values() if end in text]:
        return text[: min(ends)]
    start = max(END_BY_START, key=text.rfind)
    return text + END_BY_START[start] if may_be_stripped and start in text else text


def _checked(url: str) -> str:
    # The URL is saved with the run, so these messages do not repeat it.
    if re.search("[@?#]", url):
        raise InputError(f"A model's URL may hold no credentials or query; put the key in {KEY_VARIABLE}.")
    try:
        parts = urlsplit(url)
        if (
            not (re.fullmatch(r"(?i)https?://\S+", url) and url.isprintable() and parts.hostname)
            or parts.port == 0
        ):
            raise ValueError
    except ValueError:
        raise InputError("The model's URL is not of the form http://HOST:PORT/v1.") from None
    return url.rstrip("/") + ("" if parts.path.strip("/") else "/v1")


def _message(turn: Turn) -> Any:
    # Some servers take only a plain string from the system and the assistant.
    words = [part for part in turn.parts if isinstance(part, str)]
    content = "".join(words) if len(words) == len(turn.parts) else [_content(part) for part in turn.parts]
    return {"role": turn.role, "content": content}


def _content(part: Part) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    data = base64.b64encode(pictures.encode(part)).decode()
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
