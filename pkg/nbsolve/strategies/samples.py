"""A small model's samples. Those of a session's earlier runs are taken up again, so an answer about one holds."""

import json
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from functools import cached_property

from nbsolve.agent.meter import Meter
from nbsolve.agent.run import Run
from nbsolve.events import Json
from nbsolve.models import Message, Reply, Request

Prompt = tuple[str, ...]  # a request's messages, the start of its reply and what is rated, as they were sent


class Sampler:
    def __init__(self, run: Run, meter: Meter) -> None:
        self._run, self._meter = run, meter

    def draw(self, request: Request, sections: Mapping[str, str]) -> list[str]:
        """The texts of one batch, without those that were cut short."""
        return [reply.message.text for reply in self.replies(request, sections) if reply.whole]

    def replies(self, request: Request, sections: Mapping[str, str]) -> list[Reply]:
        texts = (*(message.text for message in request.messages), request.start, *request.rated)
        if not (batches := self._earlier.get(tuple(map(self._run.secrets.hide, texts)))):
            return self._meter.ask(request, sections)
        return list(map(self._restored, batches.popleft()))

    def _restored(self, logged: Json) -> Reply:
        text = self._run.secrets.restore(logged["message"]["text"], self._run.workspace.has_read)
        return Reply(**{**logged, "message": Message("assistant", text)})

    @cached_property
    def _earlier(self) -> Mapping[Prompt, deque[Sequence[Json]]]:
        events = self._run.session.events()
        resumed = max((at for at, event in enumerate(events) if event.kind == "resumed"), default=0)
        found: defaultdict[Prompt, deque[Sequence[Json]]] = defaultdict(deque)
        for event in events[:resumed]:
            if event.kind == "request":
                prompt = self._prompt_of(event.data)
            elif event.kind == "response" and (replies := event.data["replies"]):
                found[prompt].append(replies)
        return found

    def _prompt_of(self, request: Json) -> Prompt:
        messages = (json.loads(self._run.session.blob(digest)) for digest in request["messages"])
        return *(message["text"] for message in messages), request.get("start", ""), *request.get("rated", ())
