"""Batched rollouts: the agent's own loop answers many samples at once, with the model in training as its back
end.
"""

import itertools
import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch.nn import functional

from driveagent_ros.agent.agent import Agent
from driveagent_ros.agent.backend import Backend, Request, Turn
from driveagent_ros.agent.backends.grammar_mask import GrammarMask
from driveagent_ros.core.image_source import source_of
from driveagent_ros.core.rig import RgbImage
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.learning.train.lora_model import LoraModel
from driveagent_ros.tools.client import ToolClient

MAX_TURN_TOKENS = 1024
Result = TypeVar("Result")


class RolloutBackend(Backend):
    """A back end that batches requests.

    Each conversation has a thread. When all wait for a reply or have ended, one batch answers.
    """

    def __init__(self, lora_model: LoraModel, settings: PolicySettings) -> None:
        super().__init__(lora_model.weights.name, settings)
        self._lora_model = lora_model
        self.prompt = lora_model.recipe.template
        self.max_sentences = lora_model.recipe.layout.max_sentences or self.max_sentences
        self._grammar_masks: list[GrammarMask] = []
        self._waiting: queue.SimpleQueue[tuple[Request, Future[str]] | None] = queue.SimpleQueue()
        self._answers: list[Future[str]] = []
        self._is_over = True
        self.words: list[int] | None = None
        """The token ids to draw from, if not all. The whole vocabulary costs more than a shallow model."""

    def agent(self, mode: str, tool_client: ToolClient) -> Agent:
        return Agent(self.settings.model_copy(update={"mode": mode}), tool_client, self)

    def fit(self, size_px: tuple[int, int], high_res: bool) -> tuple[int, int]:
        return self._lora_model.family.fit(size_px, high_res)

    def reply(self, request: Request) -> str:
        answer: Future[str] = Future()
        self._answers.append(answer)
        if self._is_over:
            answer.cancel()
        self._waiting.put((request, answer))
        return answer.result()

    def together(self, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
        with ThreadPoolExecutor(len(jobs)) as threads, self._answering():
            results = [threads.submit(job) for job in jobs]
            for result in results:
                result.add_done_callback(lambda _: self._waiting.put(None))
            count = len(jobs)
            while asked := list(filter(None, (self._waiting.get() for _ in range(count)))):
                # By seed, since the order in which threads arrive is chance.
                asked.sort(key=lambda pair: pair[0].seed)
                replies = self._generate([request for request, _ in asked])
                for (_, answer), reply in zip(asked, replies, strict=True):
                    answer.set_result(reply)
                count = len(asked)
        return [result.result() for result in results]

    @contextmanager
    def _answering(self) -> Iterator[None]:
        """Cancels the pending replies on exit.

        After a fault or Ctrl-C no thread may be left waiting, or the process would never end.
        """
        self._waiting, self._answers, self._is_over = queue.SimpleQueue(), [], False
        try:
            yield
        finally:
            self._is_over = True
            for answer in self._answers:
                answer.cancel()

    @torch.no_grad()
    def _generate(self, requests: Sequence[Request]) -> list[str]:
        lora_model, model = self._lora_model, self._lora_model.model
        while len(self._grammar_masks) < len(requests):
            self._grammar_masks.append(
                self._grammar_masks[0].fork() if self._grammar_masks else GrammarMask(lora_model.weights)
            )
        samplers = [
            _ConstrainedSampler(grammar_mask, request)
            for grammar_mask, request in zip(self._grammar_masks, requests, strict=False)
        ]
        conversations = sharing_images([request.turns for request in requests])
        batch = lora_model.collate(conversations, states=[request.state_features for request in requests])
        generator = torch.Generator(model.device).manual_seed(requests[0].seed)
        rows, last = torch.arange(len(requests), device=model.device), torch.tensor(batch.lengths) - 1
        seen = (torch.arange(batch.ids.shape[1]) <= last[:, None]).to(model.device)
        with lora_model.autocast():
            positions = lora_model.positions(batch)
            read = model.get_decoder()(
                inputs_embeds=lora_model.embed(batch)[0], position_ids=positions, use_cache=True
            )
            hidden, positions = read.last_hidden_state[rows, last], positions[..., rows, last, None]
            head = model.get_output_embeddings()
            words = torch.tensor(self.words, device=model.device) if self.words else None
            table = head.weight if words is None else head.weight[words]
            for _ in range(MAX_TURN_TOKENS):
                drawing = [row for row, sampler in enumerate(samplers) if sampler.must_draw]
                logits = functional.linear(hidden[drawing], table).float() / self.temperature
                drawn = torch.multinomial(logits.softmax(-1), 1, generator=generator)[:, 0]
                for row, token in zip(
                    drawing, (drawn if words is None else words[drawn]).tolist(), strict=True
                ):
                    # A second draw within the grammar equals one masked draw.
                    if (allowed := samplers[row].allowed_instead(token)) is not None:
                        odds = (
                            head(hidden[row])[allowed.to(model.device)].float() / self.temperature
                        ).softmax(-1)
                        token = int(allowed[int(torch.multinomial(odds, 1, generator=generator))])
                    samplers[row].accept(token)
                tokens = [sampler.next_token() for sampler in samplers]
                if all(sampler.is_done for sampler in samplers):
                    break
                # The padding stays in the cache, between prompt and answer, and is masked out.
                seen, positions = torch.cat([seen, seen[:, :1]], dim=1), positions + 1
                read = model.get_decoder()(
                    torch.tensor(tokens, device=model.device)[:, None],
                    seen,
                    positions,
                    read.past_key_values,
                    use_cache=True,
                )
                hidden = read.last_hidden_state[:, 0]
        return [lora_model.weights.text(sampler.tokens) for sampler in samplers]


class _ConstrainedSampler:
    """Samples one sequence of a batch under its grammar."""

    def __init__(self, grammar_mask: GrammarMask, request: Request) -> None:
        self._grammar_mask = grammar_mask
        grammar_mask.start(request.grammar)
        self.tokens, self._fed = grammar_mask.take_forced(), 0

    @property
    def is_done(self) -> bool:
        return self._grammar_mask.finished

    @property
    def must_draw(self) -> bool:
        return self._fed == len(self.tokens) and not self.is_done

    def allowed_instead(self, token: int) -> torch.Tensor | None:
        """None if the grammar allows this token."""
        return None if self._grammar_mask.allowed_start([token]) else self._grammar_mask.allowed()

    def accept(self, token: int) -> None:
        self._grammar_mask.accept([token])
        self.tokens += [token, *self._grammar_mask.take_forced()]

    def next_token(self) -> int:
        """The next token to feed the model. A finished sequence repeats its last."""
        self._fed = min(self._fed + 1, len(self.tokens))
        return self.tokens[self._fed - 1]


def sharing_images(conversations: Sequence[Sequence[Turn]]) -> list[list[Turn]]:
    """Makes equal images one object, so that a group's views are encoded once."""
    known: dict[tuple[int, tuple[int, ...], str, bytes], RgbImage] = {}

    def shared(turns: Sequence[Turn]) -> list[Turn]:
        image_numbers = itertools.count()

        def one(image: RgbImage) -> RgbImage:
            return known.setdefault(
                (next(image_numbers), image.shape, repr(source_of(image)), image.tobytes()), image
            )

        return [Turn(role, [p if isinstance(p, str) else one(p) for p in parts]) for role, parts in turns]

    return [shared(turns) for turns in conversations]
