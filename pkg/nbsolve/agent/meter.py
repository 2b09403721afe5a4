"""Every request to a model passes through here: secrets are hidden, the budget is held, and the log is kept."""

import json
import math
import random
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from itertools import count

from nbsolve import places
from nbsolve.agent.run import Run
from nbsolve.errors import OutOfBudget
from nbsolve.events import Json
from nbsolve.models import Fault, Message, Model, Record, Reply, Request, Response, TooLong, estimate
from nbsolve.models.ledger import Ledger
from nbsolve.models.waiting import TICK
from nbsolve.task import Budget

_TOKENS_A_MESSAGE = 8  # for the role and the markers around it
_CHARACTERS_A_TOKEN = 4  # of reasoning that is encrypted
_FIRST_WAIT = 0.5  # seconds; it doubles with each retry
_FIRST_MODELS_SHARE = 1 / 3  # of the calls, where a stronger model can take over


class ContextFull(OutOfBudget):
    pass


def window_of(model: Model | None, budget: Budget) -> int:
    return budget.context or _record(model).context


def measure(request: Request, sections: Mapping[str, str], model: Model | None, budget: Budget) -> Json:
    """How a request fills the context window. `sections` name parts of its messages."""
    counted, record = model.count if model else estimate, _record(model)
    # One by one, so that a message is counted once however many requests repeat it.
    texts = (*(message.written for message in request.messages), request.start, *request.rated)
    said = [counted(text) for text in texts]
    unseen = sum(max(0, len(m.verbatim) - len(m.written)) for m in request.messages) // _CHARACTERS_A_TOKEN
    sizes = {name: counted(text).tokens for name, text in sections.items() if text}
    whole = sum(each.tokens for each in said) + unseen + _TOKENS_A_MESSAGE * len(request.messages)
    sizes["conversation"] = max(0, whole - sum(sizes.values()))
    if request.tools:
        sizes["tools"] = counted(json.dumps(request.tools)).tokens
    window = window_of(model, budget)
    reserve = request.max_tokens + min(record.thinking, window // 4)
    return {
        "sections": sizes,
        "reserve": min(reserve, record.max_output or reserve),
        "margin": budget.margin,
        "window": window,
        "counted_by": said[0].method,
    }


class Meter:
    def __init__(self, run: Run, model: Model) -> None:
        self._run, self._model = run, model
        self._secrets, self._ledger = run.secrets, Ledger(places.lasting())
        self._kept: dict[Message, str] = {}  # the newest request's messages, as their blobs' digests

    def ask(self, request: Request, sections: Mapping[str, str]) -> list[Reply]:
        """Raises OutOfBudget, before anything is sent, if the request could overspend.

        What the service surely did not run is sent again. Each sending is a call.
        """
        request = replace(
            request,
            messages=tuple(_rewritten(message, self._secrets.hide) for message in request.messages),
            start=self._secrets.hide(request.start),
            rated=tuple(map(self._secrets.hide, request.rated)),
        )
        context = measure(request, sections, self._model, self._run.task.budget)
        retries = count()
        while True:
            try:
                replies = self._send(replace(request, max_tokens=context["reserve"]), context).replies
                return [replace(reply, message=_rewritten(reply.message, self._restore)) for reply in replies]
            except TooLong as fault:
                raise ContextFull(str(fault)) from None
            except Fault as fault:
                self._wait_or_raise(fault, next(retries))

    @property
    def _calls_left(self) -> int:
        state = self._run.session.state
        share = _FIRST_MODELS_SHARE if state.plan.get("escalate") else 1
        return math.ceil(int(state.plan["budget"]["calls"]) * share) - state.calls

    def _send(self, request: Request, context: Json) -> Response:
        run, session = self._run, self._run.session
        run.tick()
        request = replace(
            request,
            samples=min(request.samples, self._calls_left),
            seconds=min(request.seconds, run.seconds_left + 1),
        )
        sent, room = sum(context["sections"].values()), request.max_tokens * request.samples
        self._gate(context, sent, room)
        # A message is kept once, however many requests repeat it.
        self._kept = {
            message: self._kept.get(message) or session.keep(json.dumps(asdict(message)).encode())
            for message in request.messages
        }
        cap = run.task.budget.weekly_dollars
        reservation = self._ledger.reserve(session.state.session, self._model.record, sent, room, cap)
        session.log(
            "request",
            messages=[self._kept[message] for message in request.messages],
            start=request.start,
            rated=list(request.rated),
            samples=request.samples,
            context=context,
            dollars=reservation.used.dollars,
        )
        try:
            return self._logged(reservation.spend(lambda: self._model.complete(request, self._progress)))
        except Fault:  # after any other error, the request stays unanswered and counts in full
            self._logged(reservation.used)
            raise

    def _gate(self, context: Json, sent: int, room: int) -> None:
        budget, state = self._run.task.budget, self._run.session.state
        if self._calls_left <= 0:
            limit = state.plan["budget"]["calls"]
            raise OutOfBudget(
                f"All {limit} model call{'s are' if limit != 1 else ' is'} spent (--max-calls)."
            )
        if sent + context["reserve"] + budget.margin > context["window"]:
            raise ContextFull(
                f"The request has {sent:,} tokens. With {context['reserve']:,} for the reply and a margin of "
                f"{budget.margin:,}, that is over the context window of {context['window']:,} (--context)."
            )
        if state.tokens_spent + sent + room > budget.tokens:
            raise OutOfBudget(
                f"The next request could go over the {budget.tokens:,} tokens allowed (--max-tokens)."
            )
        if budget.dollars is not None and state.dollars is None:
            raise OutOfBudget("--max-cost cannot be held, since this session has called an unpriced model.")
        ceiling = self._model.record.ceiling(sent, room) or 0
        if budget.dollars is not None and state.dollars_spent + ceiling > budget.dollars:
            raise OutOfBudget(f"The next request could go over the ${budget.dollars:g} allowed (--max-cost).")

    def _logged(self, response: Response) -> Response:
        self._run.session.log("response", **asdict(response))
        return response

    def _wait_or_raise(self, fault: Fault, retried: int) -> None:
        # At random, so that processes that were refused together do not come back together.
        seconds = _FIRST_WAIT * 2**retried * random.uniform(0.75, 1) if fault.wait is None else fault.wait
        if retried >= fault.retries or self._calls_left <= 0 or seconds >= self._run.seconds_left:
            raise fault
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            self._progress(f"not available, so trying again in {seconds:.0f} s", 1 - left / seconds)
            time.sleep(min(left, TICK))

    def _progress(self, status: str, share: float | None) -> None:
        self._run.activity(f"Model: {status}", share)

    def _restore(self, text: str) -> str:
        # Only what the user's own code spells out: a key from the environment must never reach a trial.
        return self._secrets.restore(text, self._run.workspace.has_read)


def _record(model: Model | None) -> Record:
    return model.record if model else Record("none")


def _rewritten(message: Message, rewrite: Callable[[str], str]) -> Message:
    before = [message.text, *(call.arguments for call in message.calls)]
    if (after := list(map(rewrite, before))) == before:  # every request brings all of the earlier messages
        return message
    calls = (replace(call, arguments=new) for call, new in zip(message.calls, after[1:], strict=True))
    return replace(message, text=after[0], calls=tuple(calls))
