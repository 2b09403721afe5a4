"""Every request to a model passes through here: secrets are hidden, the budget is held, and the log is kept."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace

from nbsolve.agent.run import Run
from nbsolve.errors import OutOfBudget
from nbsolve.events import Json
from nbsolve.models import Message, Model, Record, Reply, Request, estimate
from nbsolve.task import Budget

_TOKENS_A_MESSAGE = 8  # for the role and the markers around it


class ContextFull(OutOfBudget):
    pass


def measure(request: Request, sections: Mapping[str, str], model: Model | None, budget: Budget) -> Json:
    """How a request fills the context window. `sections` name parts of its messages."""
    count = model.count if model else estimate
    texts = [
        m.text + m.reasoning + "".join(call.name + call.arguments for call in m.calls)
        for m in request.messages
    ]
    said = count("".join(texts) + request.start)
    sizes = {name: count(text).tokens for name, text in sections.items() if text}
    rest = said.tokens + _TOKENS_A_MESSAGE * len(texts) - sum(sizes.values())
    sizes["conversation"] = max(0, rest)
    if request.tools:
        sizes["tools"] = count(json.dumps(request.tools)).tokens
    return {
        "sections": sizes,
        "reserve": request.max_tokens,
        "margin": budget.margin,
        "window": budget.context or (model.record if model else Record("none")).context,
        "counted_by": said.method,
    }


class Meter:
    def __init__(self, run: Run, model: Model) -> None:
        self._run, self._model = run, model
        self._secrets = run.secrets

    def ask(self, request: Request, sections: Mapping[str, str]) -> list[Reply]:
        """Raises OutOfBudget, before anything is sent, if the request could overspend."""
        run, state = self._run, self._run.session.state
        run.tick()
        limit = state.plan["budget"]["calls"]
        if state.calls >= limit:
            raise OutOfBudget(
                f"All {limit} model call{'s are' if limit != 1 else ' is'} spent (--max-calls)."
            )
        request = replace(
            request,
            messages=tuple(_rewritten(message, self._secrets.hide) for message in request.messages),
            start=self._secrets.hide(request.start),
            samples=min(request.samples, limit - state.calls),
            seconds=min(request.seconds, run.seconds_left + 1),
        )
        context = measure(request, sections, self._model, run.task.budget)
        self._gate(request, context)
        # A message is kept once, however many requests repeat it.
        kept = [run.session.keep(json.dumps(asdict(message)).encode()) for message in request.messages]
        run.session.log(
            "request", messages=kept, start=request.start, samples=request.samples, context=context
        )
        response = self._model.complete(request, self._progress)
        run.session.log(
            "response",
            replies=[asdict(reply) for reply in response.replies],
            input_tokens=response.input_tokens,
            output_tokens=response.output_tokens,
            estimated=response.estimated,
            dollars=self._price(response.input_tokens, response.output_tokens),
        )
        return [
            replace(reply, message=_rewritten(reply.message, self._restore)) for reply in response.replies
        ]

    def _gate(self, request: Request, context: Json) -> None:
        budget, state = self._run.task.budget, self._run.session.state
        sent, reserve = sum(context["sections"].values()), request.max_tokens * request.samples
        if sent + request.max_tokens + budget.margin > context["window"]:
            raise ContextFull(
                f"The request has {sent:,} tokens. With {request.max_tokens:,} for the reply and a margin of "
                f"{budget.margin:,}, that is over the context window of {context['window']:,} (--context)."
            )
        if state.input_tokens + state.output_tokens + sent + reserve > budget.tokens:
            raise OutOfBudget(
                f"The next request could go over the {budget.tokens:,} tokens allowed (--max-tokens)."
            )
        if (
            budget.dollars is not None
            and (state.dollars or 0) + (self._price(sent, reserve) or 0) > budget.dollars
        ):
            raise OutOfBudget(f"The next request could go over the ${budget.dollars:g} allowed (--max-cost).")

    def _price(self, input_tokens: int, output_tokens: int) -> float | None:
        record = self._model.record
        if record.input_price is None or record.output_price is None:
            return None
        return (input_tokens * record.input_price + output_tokens * record.output_price) / 1e6

    def _progress(self, status: str, share: float | None) -> None:
        self._run.activity(f"Model: {status}", share)

    def _restore(self, text: str) -> str:
        # Only what the user's own code spells out: a key from the environment must never reach a trial.
        return self._secrets.restore(text, self._run.workspace.has_read)


def _rewritten(message: Message, rewrite: Callable[[str], str]) -> Message:
    calls = tuple(replace(call, arguments=rewrite(call.arguments)) for call in message.calls)
    return replace(message, text=rewrite(message.text), calls=calls)
