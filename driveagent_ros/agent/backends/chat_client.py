"""HTTP to an OpenAI-compatible server: the key, a deadline for each request, and retries."""

import asyncio
import contextlib
import json
import os
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from concurrent.futures import TimeoutError as FutureTimeout
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

import httpx2

from driveagent_ros.agent.backend import MAX_PAUSE_S, ModelError, Usage
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.files import MIB

KEY_VARIABLE = "OPENAI_API_KEY"
# Shorter keys are stand-ins such as "x" or "EMPTY", and hiding those in an answer would mangle its words.
SECRET_CHARACTERS = 8
MAX_REASON_CHARACTERS = 400
MAX_BODY_BYTES = 16 * MIB
FIRST_PAUSE_S = 1.0
MALFORMED = "did not answer as an OpenAI-compatible server does"
UNREACHABLE = "cannot be reached"
Result = TypeVar("Result")


class RequestFailed(ModelError):
    """A failed request, with the HTTP status and the server's message, if it gave any."""

    status: int | None = None
    words = ""
    retry_after_s: float | None = None

    @property
    def is_transient(self) -> bool:
        return self.status is None or self.status in (408, 409, 429) or self.status >= 500


class UnusableReply(RequestFailed):
    """A well-formed reply that must not be scored, and that asking again would not mend."""

    @property
    def is_transient(self) -> bool:
        return False


class ContentFiltered(UnusableReply):
    """The server's content filter withheld the reply, or a part of it."""


class ChatClient:
    """The HTTP client of one model server."""

    def __init__(self, url: str, timeout_s: float, retries: int) -> None:
        self.url = _checked(url)
        self._timeout_s, self._retries = timeout_s, retries
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not re.fullmatch(r"[!-~]*", self._key):
            raise InputError(f"{KEY_VARIABLE} holds a space or a character that no key has.")
        self._tls = httpx2.create_ssl_context()

    def request(self, path: str, body: Any, read: Callable[[Any], Result], usage: Usage) -> Result:
        """Sends a request with retries: a POST, or a GET if there is no body.

        `read` takes the answer's JSON, and raises if it is malformed.
        """
        attempt = 0
        while True:
            started_s = time.perf_counter()
            try:
                return self._once(path, body, read)
            except RequestFailed as failure:
                if attempt == self._retries or not failure.is_transient:
                    raise
                asked_s = failure.retry_after_s
            time.sleep(min(FIRST_PAUSE_S * 2**attempt if asked_s is None else asked_s, MAX_PAUSE_S))
            attempt += 1
            usage.retries += 1
            usage.retry_s += time.perf_counter() - started_s

    def hide_key(self, text: str, is_answer: bool = False) -> str:
        is_secret = len(self._key) >= SECRET_CHARACTERS
        if not self._key or (is_answer and not is_secret):
            return text
        spellings = "|".join(
            map(re.escape, (self._key, quote(self._key, safe=""), self._key.replace("/", r"\/")))
        )
        return re.sub(spellings if is_secret else rf"(?<!\w)({spellings})(?!\w)", "[key]", text)

    def printable(self, text: str) -> str:
        """Makes a server's text fit for a message: one short line, without the key."""
        # Hidden before it is cut, or the cut could leave a part of the key.
        line = " ".join(self.hide_key(text).split())[:MAX_REASON_CHARACTERS]
        return "".join(filter(str.isprintable, line))

    def _once(self, path: str, body: Any, read: Callable[[Any], Result]) -> Result:
        # No failure has a cause attached, since a traceback would print it, key and all.
        try:
            response, data = self._within_deadline(path, body)
        except (FutureTimeout, asyncio.TimeoutError, httpx2.TimeoutException):
            raise self._failure(f"did not answer within {self._timeout_s:g} s") from None
        except httpx2.ConnectError:
            raise self._failure(UNREACHABLE) from None
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError):
            raise self._failure("broke off its answer") from None
        document: Any = data.decode(errors="replace")
        with contextlib.suppress(ValueError, RecursionError):
            document = json.loads(document)
        # Gateways report the failure of the server behind them with HTTP 200.
        if not response.is_success or (isinstance(document, dict) and document.get("error")):
            words = self.printable(_words(document))
            failure = self._failure(f"answered with HTTP {response.status_code}: {words}".rstrip(":. "))
            failure.status = None if response.is_success else response.status_code
            failure.words, failure.retry_after_s = words, _retry_after_s(response.headers)
            raise failure
        try:
            return read(document)
        except (ValueError, TypeError, AttributeError, LookupError):
            raise self._failure(MALFORMED) from None

    def _failure(self, reason: str) -> RequestFailed:
        return RequestFailed(f"the model server at {self.url} {reason}")

    def _within_deadline(self, path: str, body: Any) -> tuple[httpx2.Response, bytes]:
        """Sends one request under a total deadline. httpx limits each read and not their sum, so the request
        is a task that can be cancelled. It has a thread of its own, since the caller's may already run an
        event loop.
        """
        outcome: Future[tuple[httpx2.Response, bytes]] = Future()

        def work() -> None:
            try:
                outcome.set_result(asyncio.run(asyncio.wait_for(self._send(path, body), self._timeout_s)))
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        return outcome.result(min(self._timeout_s, threading.TIMEOUT_MAX))

    async def _send(self, path: str, body: Any) -> tuple[httpx2.Response, bytes]:
        headers = {"Content-Type": "application/json"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
        async with (
            httpx2.AsyncClient(verify=self._tls, timeout=None, follow_redirects=True) as client,
            client.stream(method, self.url + path, content=content, headers=headers) as response,
        ):
            data = bytearray()
            async for chunk in response.aiter_bytes():
                data += chunk
                if len(data) > MAX_BODY_BYTES:
                    raise self._failure(MALFORMED)
            return response, bytes(data)


def _words(error: Any) -> str:
    """The message in an error's body, without the copy of the request that some servers add."""
    match error:
        case {"error": inner} if inner:
            return _words(inner)
        case {"message": message, "param": str(name)} if name not in str(message):
            return f"{name}: {message}"
        case {"msg": message, "loc": [*_, name]}:
            return f"{name}: {message}"
        case {"message": inner} | {"detail": inner}:
            return _words(inner)
        case list():
            return "; ".join(map(_words, error))
    return str(error or "")


def _retry_after_s(headers: httpx2.Headers) -> float | None:
    for name, unit_s in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value := headers.get(name, "")):
            return float(value) * unit_s
    try:
        return max(parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time(), 0.0)
    except (ValueError, OverflowError):
        return None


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
