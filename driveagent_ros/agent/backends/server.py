"""A model behind an OpenAI-compatible server, such as vLLM, llama.cpp, Ollama or a hosted one."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from driveagent_ros.agent import parser
from driveagent_ros.agent.backend import Backend, ModelError, Request, Turn, Usage
from driveagent_ros.agent.backends import chat_format
from driveagent_ros.agent.backends.chat_client import (
    KEY_VARIABLE,
    UNREACHABLE,
    ChatClient,
    ContentFiltered,
    RequestFailed,
    UnusableReply,
)
from driveagent_ros.agent.backends.chat_format import GRAMMAR_FIELDS, ChatCompletion
from driveagent_ros.agent.boxes import box_unit_of
from driveagent_ros.agent.grammar import strict_object
from driveagent_ros.core.errors import InputError, ServerError
from driveagent_ros.core.settings import PolicySettings

MAX_LISTED_MODELS = 20
# No model writes this word unless a grammar makes it.
PROBE_QUESTION, PROBE_WORD = "What is 17 + 25? Answer with the number alone.", "quillon"
PROBE_TOKENS = 1024
REFUSALS = (400, 422, 500, 501)
TOO_LONG = re.compile(
    r"context|too (large|long|big)|exceed|max_model_len|max_new_tokens|at most|less than|range|<=",
    re.IGNORECASE,
)
LONGER_CONTEXT = (
    "Give the server a longer context (Ollama: OLLAMA_CONTEXT_LENGTH=16384; llama-server: --ctx-size;"
    " vLLM: --max-model-len), or send one picture with --dialect repository"
)


class ServerBackend(Backend):
    """The back end for a model server.

    It sends no stop strings, which would also end a model that quotes a tag while it thinks.
    """

    def __init__(self, url: str, settings: PolicySettings) -> None:
        self._client = ChatClient(url, settings.model_timeout_s, settings.model_retries)
        super().__init__(self._client.url, settings)
        self._own_fields: dict[str, Any] = json.loads(settings.request_fields or "{}")
        self._name, listed = self._choose_model()
        self.details["served_model"] = self._client.hide_key(self._name)
        # vLLM gives the weights behind an alias as its root.
        units = {box_unit_of(str(name)) for name in (self._name, listed.get("root"))}
        self.box_unit = "thousandths" if "thousandths" in units else "pixels"
        self._is_ollama = listed.get("owned_by") == "library" or ":11434/" in self._client.url
        self._limit_field: str | None = "max_tokens"
        context = listed.get("max_model_len")
        if {"max_tokens", "max_completion_tokens"} & self._own_fields.keys() or (
            # Such a server refuses a limit that its context has no room for, and with none uses what is left.
            settings.max_tokens is None and isinstance(context, int) and context <= 2 * self.max_tokens
        ):
            self._limit_field = None
        self._dropped: list[str] = []
        self._grammar: str | None = None
        self._probe_tokens: int | None = None
        self._reply_model = ""
        """The first name that a reply gave its model."""
        self._is_negotiated = False
        """Whether the run's parameters are fixed.

        Until then, one that the server refuses is renamed or left out.
        """

    def start(self, request: Request) -> None:
        try:
            completion = (
                self._ask(request, self._grammar) if self._is_negotiated else self._negotiate(request)
            )
            self._check_prompt_is_whole(request, completion)
        except RequestFailed as failure:
            raise self._start_error(failure) from None

    def reply(self, request: Request) -> str:
        usage = request.usage
        completion = self._ask(request, self._grammar)
        self._is_negotiated = True
        count = completion.tokens.get("prompt", 0)
        if self._may_be_truncated(count) and count <= usage.last_prompt_tokens:
            raise ModelError(self._truncation(count))
        usage.add(completion.tokens, completion.is_cut_off)
        if completion.reasoning:
            usage.reasoning.append(self._client.hide_key(completion.reasoning, is_answer=True))
        text = completion.text
        if self._grammar == "json-schema" and request.turn_grammar:
            text = request.turn_grammar.from_json(text)
        return self._client.hide_key(parser.end_turn(text, completion.is_cut_off), is_answer=True)

    def _ask(self, request: Request, grammar: str | None, max_tokens: int | None = None) -> ChatCompletion:
        with request.stopwatch.part("prompt"):
            fields = {"messages": chat_format.messages(request.turns), "seed": request.seed}
            if grammar and (turn := request.turn_grammar):
                fields |= chat_format.grammar_field(grammar, turn.rules(), turn.schema())
        lost_s = request.usage.retry_s
        with request.stopwatch.part("server"):
            completion = self._complete(fields, max_tokens or self.max_tokens, request.usage)
        request.stopwatch.seconds["server"] -= request.usage.retry_s - lost_s
        return completion

    def _complete(self, fields: dict[str, Any], max_tokens: int, usage: Usage) -> ChatCompletion:
        while True:
            body = {"model": self._name, "temperature": self.temperature, **fields}
            if self._limit_field:
                body[self._limit_field] = max_tokens
            body = {name: value for name, value in body.items() if name not in self._dropped}
            body = {name: value for name, value in (body | self._own_fields).items() if value is not None}
            try:
                return self._client.request("/chat/completions", body, self._read_completion, usage)
            except RequestFailed as failure:
                if self._is_negotiated or failure.status not in REFUSALS or not self._adapt(failure.words):
                    raise

    def _read_completion(self, document: Any) -> ChatCompletion:
        """Refuses a reply that the server cut short, or that another model wrote: neither is the driver's."""
        server, reason = f"the model server at {self._client.url}", chat_format.finish_reason(document)
        if reason.startswith("content_filter"):
            raise ContentFiltered(
                f"{server} withheld the answer with its content filter"
                f" (finish_reason {self._client.printable(reason)})"
            )
        if reason in ("abort", "error"):
            raise RequestFailed(f"{server} did not finish the answer (finish_reason {reason})")
        completion = chat_format.read_completion(document)
        self._reply_model = self._reply_model or completion.model
        if completion.model not in ("", self._reply_model):
            first, now = map(self._client.printable, (self._reply_model, completion.model))
            raise UnusableReply(f"{server} changed its model from {first!r} to {now!r}")
        return completion

    def _adapt(self, words: str) -> bool:
        """Changes the parameter that a refusal names. False if it names none that is ours to change."""
        for name in ("temperature", "seed"):
            if name in words.lower() and name not in (*self._dropped, *self._own_fields):
                self._dropped.append(name)
                return True
        if not self._limit_field:
            return False
        if TOO_LONG.search(words):
            if self.settings.max_tokens:
                return False
            self._limit_field = None
        elif self._limit_field not in words:
            return False
        elif self._limit_field == "max_tokens":
            self._limit_field = "max_completion_tokens"
        else:
            self._dropped.append("max_tokens")
            self._limit_field = None
        return True

    def _negotiate(self, request: Request) -> ChatCompletion:
        """Fixes the parameters and the grammar of the whole run, and returns the answer under them."""
        wanted = self.settings.server_grammar
        has_own = any(self._own_fields.get(field) for field in GRAMMAR_FIELDS.values())
        plain = self._probe(None)
        self._probe_tokens = plain.tokens.get("prompt")
        completion = None
        for kind in GRAMMAR_FIELDS:
            is_wanted = (
                wanted in ("auto", kind) and not has_own and GRAMMAR_FIELDS[kind] not in self._own_fields
            )
            if is_wanted and (completion := self._try_grammar(kind, request, plain)):
                self._grammar = kind
                break
        if not completion and wanted in GRAMMAR_FIELDS:
            raise InputError(
                f"The model server at {self._client.url} does not honour --server-grammar {wanted},"
                " or it would keep the model from thinking. Leave the flag out."
            )
        completion = completion or self._ask(request, None)
        self._is_negotiated = True
        self._record(has_own)
        return completion

    def _record(self, has_own_grammar: bool) -> None:
        self.details["grammar"] = self._grammar or ("request_fields" if has_own_grammar else "none")
        self.details["token_limit"] = (
            f"{self._limit_field}={self.max_tokens}" if self._limit_field else "not sent"
        )
        # The served name may be an alias. This is saved even if the two agree, so that a resume sees a swap.
        if self._reply_model:
            self.details["reply_model"] = self._client.printable(self._reply_model)
        if self.details["grammar"] == "none":
            self.caveats += (
                "The model answered under no grammar, so it had to keep the answer's form itself.",
            )
        if self._dropped:
            self.details["dropped_parameters"] = names = " and ".join(sorted(self._dropped))
            self.caveats += (f"The model server refused {names}, so its own default applied.",)

    def _try_grammar(self, kind: str, request: Request, plain: ChatCompletion) -> ChatCompletion | None:
        """The answer under this kind of grammar, if the server enforces it and the model still thinks."""
        probe = _unless_refused(self._probe, kind)
        if not probe or PROBE_WORD not in probe.text or (_thinks(plain) and not _thinks(probe)):
            return None
        completion = _unless_refused(partial(self._ask, request), kind)
        if not completion:
            return None
        # A server may take the probe's grammar, and ignore a larger one that it cannot compile.
        said = parser.without_thinking(completion.text).strip()
        return (
            completion if not said or said.startswith("{" if kind == "json-schema" else "<think_") else None
        )

    def _probe(self, grammar: str | None) -> ChatCompletion:
        """Sends a tiny request, greedy so that each start finds the same."""
        turns = [Turn("user", [PROBE_QUESTION])]
        fields = {"messages": chat_format.messages(turns), "seed": 0, "temperature": 0}
        if grammar:
            schema = strict_object({"word": {"type": "string", "enum": [PROBE_WORD]}})
            fields |= chat_format.grammar_field(grammar, {"start": PROBE_WORD}, schema)
        completion = self._complete(fields, PROBE_TOKENS, Usage())
        if grammar and completion.is_cut_off and not completion.text and self.max_tokens > PROBE_TOKENS:
            return self._complete(fields, self.max_tokens, Usage())
        return completion

    def _check_prompt_is_whole(self, request: Request, completion: ChatCompletion) -> None:
        """Raises if the server truncates the prompt.

        Such a server counts no fewer tokens when the prompt is shortened.
        """
        count = completion.tokens.get("prompt", 0)
        texts = [part for turn in request.turns for part in turn.parts if isinstance(part, str)]
        longest = max(texts, key=len, default="")
        # No tokenizer gets ten characters of prose into a token.
        if len(longest) < 40 or not self._may_be_truncated(count, least=sum(map(len, texts)) // 10):
            return
        shorter: Sequence[Turn] = [
            Turn(role, [part[min(len(part) // 2, 100) :] if part is longest else part for part in parts])
            for role, parts in request.turns
        ]
        if self._ask(replace(request, turns=shorter), None, PROBE_TOKENS).tokens.get("prompt", 0) >= count:
            raise ServerError(f"T{self._truncation(count)[1:]}.")

    def _may_be_truncated(self, count: int, least: int = 0) -> bool:
        """Whether a prompt's token count suggests truncation.

        A prompt is cut to the context's length or to half of it. A fixed count says nothing.
        """
        is_round = count > 1000 and (count + 8) % 1024 <= 16
        is_counted = count > 0 and self._probe_tokens not in (None, count)
        return is_counted and (self._is_ollama or is_round or count < least)

    def _truncation(self, count: int) -> str:
        return (
            f"the model server at {self._client.url} kept only {count} tokens of the prompt,"
            f" so the model did not see all of its task. {LONGER_CONTEXT}"
        )

    def _choose_model(self) -> tuple[str, dict[str, Any]]:
        """Returns the served model's name, and its entry in the server's list."""
        wanted = self.settings.served_model
        try:
            models = self._client.request("/models", None, _read_models, Usage())
        except RequestFailed as failure:
            if wanted and failure.status in (403, 404, 405, 501):
                return wanted, {}  # Some keys and gateways allow chat and no listing.
            raise self._start_error(failure) from None
        names = sorted(models)
        if not wanted and len(names) == 1:
            return names[0], models[names[0]]
        # Ollama lists "llava:latest" and answers to "llava".
        if wanted and (not names or {wanted, f"{wanted}:latest"} & set(names)):
            return wanted, models.get(wanted) or models.get(f"{wanted}:latest", {})
        listed = ", ".join(names[:MAX_LISTED_MODELS] + ["..."] * (len(names) > MAX_LISTED_MODELS)) or "none"
        problem = f"has no model {wanted!r}" if wanted else "needs --served-model"
        raise InputError(
            f"The model server at {self._client.url} {problem}; it lists {self._client.hide_key(listed)}."
        )

    def _start_error(self, failure: RequestFailed) -> ServerError:
        said, words = str(failure), failure.words.lower()
        if failure.status in (401, 403):
            fix = f"Check {KEY_VARIABLE}"
        elif said.endswith(UNREACHABLE):
            fix = "Start the server, or check the URL"
        elif "did not answer within" in said:
            fix = "If it is only slow, raise --model-timeout-s"
        elif any(name.lower() in words for name in self._own_fields):
            fix = "Check --request-fields"
        elif failure.status in REFUSALS and TOO_LONG.search(words):
            fix = LONGER_CONTEXT + ", or lower --max-tokens" * bool(self.settings.max_tokens)
        elif re.search("image|vision|multi-?modal", words):
            fix = (
                "Serve a model that takes all of the prompt's pictures, or send one with --dialect repository"
            )
        elif not self._client.url.endswith("/v1"):
            fix = "Such a URL usually ends in /v1"
        else:
            fix = "See the server's log"
        return ServerError(f"T{said[1:]}. {fix}.")


def _read_models(document: Any) -> dict[str, dict[str, Any]]:
    return {str(model["id"]): model for model in document["data"] or ()}


def _thinks(completion: ChatCompletion) -> bool:
    return bool(completion.reasoning) or parser.without_thinking(completion.text) != completion.text


def _unless_refused(ask: Callable[[str | None], ChatCompletion], grammar: str) -> ChatCompletion | None:
    """Asks under a grammar, and returns None if the grammar is what the server refuses.

    A transient failure must not cost a run its grammar.
    """
    for is_last in (False, True):
        try:
            return ask(grammar)
        except RequestFailed as failure:
            if failure.status not in REFUSALS:
                raise
            if is_last or re.search(
                f"{GRAMMAR_FIELDS[grammar]}|grammar|schema", failure.words, re.IGNORECASE
            ):
                break
        ask(None)
    return None
