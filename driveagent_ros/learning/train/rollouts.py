"""Lets the agent's own loop answer many samples at once, with the student as its back end."""

import itertools
import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

from driveagent_ros.agent.agent import Agent
from driveagent_ros.agent.backend import Backend, Request, Turn
from driveagent_ros.agent.backends.grammar_mask import GrammarMask
from driveagent_ros.core.rig import RgbImage
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.learning.train.lora_model import LoraModel
from driveagent_ros.tools.client import ToolClient

MAX_TURN_TOKENS = 1024
Result = TypeVar("Result")


class RolloutBackend(Backend):
    """Each conversation has a thread. When all wait for a reply or have ended, one batch answers."""

    def __init__(self, student: LoraModel, settings: PolicySettings) -> None:
        super().__init__(student.weights.name, settings)
        self._student = student
        self.prompt = student.recipe.template
        self.max_sentences = student.recipe.layout.max_sentences or self.max_sentences
        self._guides: list[GrammarMask] = []
        self._waiting: queue.SimpleQueue[tuple[Request, Future[str]] | None] = queue.SimpleQueue()
        self._answers: list[Future[str]] = []
        self._is_over = True

    def agent(self, mode: str, tool_client: ToolClient) -> Agent:
        return Agent(self.settings.model_copy(update={"mode": mode}), tool_client, self)

    def fit(self, size_px: tuple[int, int], sharp: bool) -> tuple[int, int]:
        return self._student.family.fit(size_px, sharp)

    def reply(self, request: Request) -> str:
        answer: Future[str] = Future()
        self._answers.append(answer)
        if self._is_over:
            answer.cancel()
        self._waiting.put((request, answer))
        return answer.result()

    def together(self, talks: Sequence[Callable[[], Result]]) -> list[Result]:
        with ThreadPoolExecutor(len(talks)) as threads, self._answering():
            results = [threads.submit(talk) for talk in talks]
            for result in results:
                result.add_done_callback(lambda _: self._waiting.put(None))
            count = len(talks)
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
        """After a fault or Ctrl-C no thread may be left waiting, or the process would never end."""
        self._waiting, self._answers, self._is_over = queue.SimpleQueue(), [], False
        try:
            yield
        finally:
            self._is_over = True
            for answer in self._answers:
                answer.cancel()

    @torch.no_grad()
    def _generate(self, requests: Sequence[Request]) -> list[str]:
        student, model = self._student, self._student.model
        while len(self._guides) < len(requests):
            self._guides.append(self._guides[0].fork() if self._guides else GrammarMask(student.weights))
        writers = [
            _Writer(grammar_mask, request)
            for grammar_mask, request in zip(self._guides, requests, strict=False)
        ]
        conversations = sharing_pictures([request.turns for request in requests])
        batch = student.collate(conversations, situations=[request.state_features for request in requests])
        dice = torch.Generator(model.device).manual_seed(requests[0].seed)
        rows, last = torch.arange(len(requests), device=model.device), torch.tensor(batch.lengths) - 1
        seen = (torch.arange(batch.ids.shape[1]) <= last[:, None]).to(model.device)
        with student.computing():
            positions = student.positions(batch)
            read = model.get_decoder()(
                inputs_embeds=student.embed(batch)[0], position_ids=positions, use_cache=True
            )
            hidden, positions = read.last_hidden_state[rows, last], positions[..., rows, last, None]
            for _ in range(MAX_TURN_TOKENS):
                logits = model.get_output_embeddings()(hidden).float() / self.temperature
                drawn = torch.multinomial(logits.softmax(-1), 1, generator=dice)[:, 0].tolist()
                tokens = [
                    writer.write(token, row, dice)
                    for writer, token, row in zip(writers, drawn, logits, strict=True)
                ]
                if all(writer.is_done for writer in writers):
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
        return [student.weights.text(writer.tokens) for writer in writers]


class _Writer:
    def __init__(self, grammar_mask: GrammarMask, request: Request) -> None:
        self._grammar_mask = grammar_mask
        grammar_mask.start(request.grammar)
        self.tokens, self._fed = grammar_mask.take_forced(), 0

    @property
    def is_done(self) -> bool:
        return self._grammar_mask.finished

    def write(self, drawn: int, logits: torch.Tensor, dice: torch.Generator) -> int:
        """The next token to feed the model. A second draw within the grammar equals one masked draw."""
        if self._fed == len(self.tokens):
            if self.is_done:
                return self.tokens[-1]
            if not self._grammar_mask.allowed_start([drawn]):
                allowed = self._grammar_mask.allowed().to(logits.device)
                drawn = int(allowed[torch.multinomial(logits[allowed].softmax(-1), 1, generator=dice)])
            self._grammar_mask.accept([drawn])
            self.tokens += [drawn, *self._grammar_mask.take_forced()]
        self._fed += 1
        return self.tokens[self._fed - 1]


def sharing_pictures(conversations: Sequence[Sequence[Turn]]) -> list[list[Turn]]:
    """With equal pictures as one object, so that a group's views are encoded once."""
    known: dict[tuple[int, tuple[int, ...], bytes], RgbImage] = {}

    def shared(turns: Sequence[Turn]) -> list[Turn]:
        places = itertools.count()

        def one(picture: RgbImage) -> RgbImage:
            return known.setdefault((next(places), picture.shape, picture.tobytes()), picture)

        return [Turn(role, [p if isinstance(p, str) else one(p) for p in parts]) for role, parts in turns]

    return [shared(turns) for turns in conversations]
