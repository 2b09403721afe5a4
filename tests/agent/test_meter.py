"""Retries, costs, escalation and keys, as a whole task meets them."""

import json
from datetime import date

import pytest

import nbsolve
from nbsolve.errors import UsageError
from nbsolve.models.ledger import Ledger
from scripted import Raw, ScriptedModel, Turn, delta, refusal

FILES = {"a.py": "def f():\n    raise NotImplementedError\n", "b.py": "WORDS = 1\n"}
FIX, WRONG = (f"```python\ndef f():\n    return {value}\n```" for value in ("42", "'none'"))
READ = {"tool": "read", "arguments": {"path": "b.py"}}
BUSY = refusal(429, {"error": "slow down"}, retry_after="0.01")
PRICED = {"input_price": 1, "output_price": 10}
KEY = "planted0123456789planted"


def ask(root, replies, **options):
    with ScriptedModel(replies) as server:
        options = {"model": "openai-compatible:m", "base_url": server.url, **options}
        return nbsolve.ask("what is f?", workspace=root, **options), server.requests


def ledger(home):
    [row] = Ledger(home).totals("model", since=date.today())
    return row


@pytest.mark.parametrize("endpoint", ["", "@responses", "@anthropic"])
def test_a_busy_service_is_asked_again_and_only_what_it_ran_is_paid_for(project, home, endpoint):
    used = {"usage": (1000, 800, 0, 50)}
    replies = [BUSY, Turn([READ], "hm", **used), refusal(529, "overloaded"), Turn(["A stub."], **used)]
    providers = {"openai-compatible": {**PRICED, "cached_price": 0.1}}
    result, requests = ask(
        project(FILES), replies, model=f"openai-compatible{endpoint}:m", providers=providers
    )
    assert (result.status, result.calls, requests[0]) == ("answered", 4, requests[1])
    assert "WORDS" in json.dumps(requests[3])
    assert result.tokens == {"input": 2000, "output": 100}
    row = ledger(home)
    assert result.cost == pytest.approx(row["dollars"]) == 2 * (200 + 80 + 500) / 1e6
    assert (row["requests"], row["failed"], row["cached_tokens"]) == (4, 2, 1600)


@pytest.mark.parametrize(
    ("reply", "options", "sent"),
    [
        (BUSY, {}, 6),
        (BUSY, {"max_calls": 2}, 2),
        (refusal(429, "slow down", retry_after="100"), {"timeout": 90}, 1),
    ],
)
def test_retries_end_and_stay_inside_the_budget(project, reply, options, sent):
    result, requests = ask(project(FILES), [reply], **options)
    assert (result.status, result.calls, len(requests)) == ("failed", sent, sent)
    assert "limiting requests" in result.state.reason


def test_a_wait_for_a_busy_service_can_be_interrupted(project):
    def watch(state, doing, share):
        if "trying again" in doing:
            raise KeyboardInterrupt

    result, requests = ask(project(FILES), [refusal(429, "slow down", retry_after="100")], watch=watch)
    assert (result.status, len(requests)) == ("cancelled", 1)


@pytest.mark.parametrize("lost", [Raw([delta(content="half")], cut=True), refusal(502, "bad gateway")])
def test_what_may_have_run_is_not_sent_again_and_counts_in_full(project, home, lost):
    result, [request] = ask(project(FILES), [lost, "never asked for"], **PRICED)
    assert result.status == "failed"
    assert result.state.dollars_spent == pytest.approx(ledger(home)["dollars"])
    assert ledger(home)["dollars"] > request["max_tokens"] * 10 / 1e6


def test_a_service_that_finds_its_context_full_makes_the_loop_make_room(project):
    full = refusal(400, {"error": {"message": "the request exceeds the available context size"}})
    result, requests = ask(project(FILES), [READ, full, "A stub."])
    assert (result.status, result.calls) == ("answered", 3)
    assert len(requests[2]["messages"]) < len(requests[1]["messages"])
    result, requests = ask(project(FILES), [full])
    assert (result.status, len(requests)) == ("out_of_budget", 1)
    assert "--context" in result.state.reason


def test_a_model_that_reasons_gets_room_for_it_within_its_limit(project):
    def limit(**table):
        return ask(project(FILES), ["ok"], providers={"openai-compatible": table})[1][0]["max_tokens"]

    assert (limit(thinking=3000) - limit(), limit(thinking=3000, max_output=999)) == (3000, 999)


def test_the_weekly_cap_spans_sessions_and_no_project_can_raise_it(project, home):
    root = project({**FILES, "nbsolve.toml": "weekly_cap = 1000\n"})
    (home / "settings.toml").write_text(f"weekly_cap = 1\ntrusted.{json.dumps(str(root))} = true\n")
    dear = Turn(["A stub."], usage=(999_000, 0, 0, 1))
    assert ask(root, [dear], **PRICED)[0].status == "answered"
    result, requests = ask(root, [dear], **PRICED)
    assert (result.status, result.calls, requests) == ("out_of_budget", 0, [])
    assert "weekly_cap" in result.state.reason
    with pytest.raises(UsageError, match="prices"):
        ask(root, [dear])


@pytest.mark.parametrize("status", [200, 400])
def test_a_full_context_is_free_only_if_the_request_was_refused(project, home, status):
    full = refusal(status, {"error": {"message": "maximum context length exceeded"}})
    result, _ = ask(project(FILES), [full], **PRICED)
    assert result.status == "out_of_budget" and "too long" in result.reason
    assert result.cost == pytest.approx(ledger(home)["dollars"]) and bool(result.cost) == (status == 200)


def test_an_untrusted_project_can_neither_name_a_provider_nor_add_one(project, monkeypatch):
    monkeypatch.delenv("NBSOLVE_MODEL")
    table = 'model = "openai:m"\nescalate = "openai:m"\nproviders.acme.base_url = "http://127.0.0.1:1"\n'
    root = project({**FILES, "nbsolve.toml": table})
    plan = nbsolve.inspect("tidy", workspace=root)
    assert (plan.model.startswith("local"), plan.escalate, len(plan.notes)) == (True, "", 3)
    with pytest.raises(UsageError, match="unknown model"):
        nbsolve.inspect("tidy", workspace=root, model="acme:m")


def test_an_untrusted_project_can_neither_call_in_a_second_model_nor_raise_the_cost(project, home):
    (home / "settings.toml").write_text('max_cost = 1\nbase_url = "http://127.0.0.1:1"\n')
    root = project({**FILES, "nbsolve.toml": 'escalate = "openai-compatible:m"\nmax_cost = 99\n'})
    plan = nbsolve.inspect("tidy", workspace=root, model="none")
    assert (plan.escalate, plan.budget["dollars"], len(plan.notes)) == ("", 1, 2)
    (root / "nbsolve.toml").write_text("max_cost = 0.5\n")
    assert nbsolve.inspect("tidy", workspace=root).budget["dollars"] == 0.5


def test_prices_stay_with_the_provider_that_they_were_set_for(project, home, monkeypatch):
    monkeypatch.delenv("NBSOLVE_MODEL")
    (home / "settings.toml").write_text('model = "ollama:own"\ninput_price = 0\noutput_price = 0\n')
    root = project(FILES)
    assert ask(root, ["ok"], model="ollama:other")[0].state.dollars == 0
    assert ask(root, ["ok"], model="openrouter:m")[0].state.dollars is None


def test_an_address_and_its_key_stay_with_the_model_beside_them(project, home, monkeypatch):
    monkeypatch.setenv("NBSOLVE_API_KEY", KEY)
    with ScriptedModel(["ok"]) as own, ScriptedModel(["ok"]) as other:
        (home / "settings.toml").write_text(
            f'model = "ollama:own"\nbase_url = "{own.url}"\nproviders.acme.base_url = "{other.url}"\n'
        )
        for model in ("ollama:larger", "openai-compatible:any", "acme:m"):
            monkeypatch.setenv("NBSOLVE_MODEL", model)
            assert nbsolve.ask("why?", workspace=project(FILES)).status == "answered"
    assert [each["authorization"] for each in own.headers] == [f"Bearer {KEY}"] * 2
    assert [each["authorization"] for each in other.headers] == [None]


def test_a_resume_with_another_provider_leaves_the_address_prices_and_window_behind(project):
    with ScriptedModel([WRONG]) as first, ScriptedModel([WRONG]) as second:
        options = {"model": "ollama:m", "base_url": first.url, "context": 9000, "max_calls": 1, **PRICED}
        result = nbsolve.solve("write f", workspace=project(FILES), edit="a.py", check="false", **options)
        assert result.state.dollars > 0
        providers = {"acme": {"base_url": second.url}}
        result = nbsolve.resume(result, model="acme:m", providers=providers, max_calls=2)
    assert (len(first.requests), len(second.requests)) == (1, 1)
    assert (result.state.dollars, result.state.plan["budget"]["context"]) == (None, None)


def test_a_cost_limit_refuses_an_unpriced_second_model_before_any_call(project):
    with pytest.raises(UsageError, match="prices of ollama:big"):
        ask(project(FILES), ["ok"], escalate="ollama:big", max_cost=1, **PRICED)


def test_a_cost_limit_is_not_lost_in_a_session_that_began_unpriced(project):
    with ScriptedModel([WRONG]) as server:
        options = {"model": "openai-compatible:m", "base_url": server.url, "max_calls": 1}
        result = nbsolve.solve("write f", workspace=project(FILES), edit="a.py", check="false", **options)
        result = nbsolve.resume(result, max_calls=3, max_cost=1, **PRICED)
    assert (result.status, len(server.requests)) == ("out_of_budget", 1)
    assert "unpriced" in result.state.reason


def test_a_key_that_is_given_for_its_variable_is_not_repeated(project):
    with pytest.raises(UsageError, match="not the key") as raised:
        ask(project(FILES), [refusal(401, {"error": "who?"})], api_key_env=KEY)
    assert KEY not in str(raised.value)


def test_a_stronger_model_takes_over_on_the_same_budget(project, monkeypatch):
    monkeypatch.setenv("NBSOLVE_MODEL", "acme:small")
    monkeypatch.setenv("NBSOLVE_API_KEY", KEY)
    check = "python -c 'import a; assert a.f() == 42'"
    with ScriptedModel([WRONG]) as cheap, ScriptedModel([FIX]) as strong:
        result = nbsolve.solve(
            "write f",
            workspace=project(FILES),
            edit="a.py",
            check=check,
            base_url=cheap.url,
            escalate="acme:big",
            providers={"acme": {"base_url": strong.url, "protocol": "messages"}},
            max_calls=6,
        )
    assert (result.status, result.calls, len(cheap.requests), len(strong.requests)) == ("verified", 3, 2, 1)
    assert (cheap.headers[0]["x-api-key"], strong.headers[0]["x-api-key"]) == (KEY, None)


def test_a_planted_key_is_nowhere_but_in_its_header(kernel, project, home):
    project({"a.py": f"SPELT = '{KEY}'\n", "b.py": ""})
    peek = "```python\nimport os\nraise ValueError(dict(os.environ))\n```"
    echo = Turn([f"Your key is {KEY}."], f"I saw {KEY}")
    read = {"tool": "read", "arguments": {"path": "a.py"}}
    wrong = refusal(401, {"error": {"message": f"{KEY} is wrong"}})
    with ScriptedModel([read, echo, peek, wrong]) as server:
        (home / "settings.toml").write_text(
            f'[providers.acme]\nbase_url = "{server.url}"\napi_key_env = "ACME"\nprotocol = "messages"\n'
        )
        kernel.run(f"import os; os.environ['ACME'] = {KEY!r}")
        lines = ["%ask what is in a.py? --model acme:m", "%solve count to three --model acme:m"]
        shown = [
            kernel.run(line) for line in (*lines, "%nbsolve show --json", "%nbsolve usage", "%nbsolve models")
        ]
    assert [headers["x-api-key"] for headers in server.headers] == [KEY] * 4
    assert "Your key is" in shown[0].html and "refused the key" in shown[1].html
    assert "acme:m" in shown[3].html and "application/vnd.plotly.v1+json" in shown[3].displays[-1]
    assert KEY not in json.dumps(server.requests) + repr(shown)
    # The index is a copy of the project's own source, which spells the key here.
    kept = [path for path in home.rglob("*") if path.is_file() and path.parent.name != "index"]
    assert not [path for path in kept if KEY.encode() in path.read_bytes()]


def test_a_price_of_zero_that_names_no_model_is_not_a_hosted_models(project, home, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    monkeypatch.delenv("NBSOLVE_MODEL")
    (home / "settings.toml").write_text("input_price = 0\noutput_price = 0\n")
    options = {"workspace": project(FILES), "max_cost": 1}
    assert nbsolve.inspect("x", model="openai-compatible:m", base_url="http://127.0.0.1:1", **options)
    with pytest.raises(nbsolve.UsageError, match="prices"):
        nbsolve.inspect("x", model="openai:unlisted", **options)


def test_a_given_address_counts_when_the_model_is_the_one_to_escalate_to(project):
    with ScriptedModel(["a.py:1"]) as server:
        options = {
            "model": "acme:big",
            "escalate": "acme:big",
            "providers": {"acme": {"base_url": "http://127.0.0.1:1"}},
        }
        assert (
            nbsolve.ask("why?", workspace=project(FILES), base_url=server.url, **options).status == "answered"
        )


@pytest.mark.parametrize("context", [8000, 200_000])
def test_thinking_leaves_room_for_the_reply(project, context):
    with ScriptedModel(["a.py:1"]) as server:
        options = {"model": "anthropic:claude-haiku-4-5", "profile": "reasoning", "context": context}
        nbsolve.solve(
            "x", workspace=project({"a.py": ""}), edit="a.py", base_url=server.url, max_calls=1, **options
        )
    assert 1024 <= server.requests[0]["thinking"]["budget_tokens"] <= server.requests[0]["max_tokens"] - 1024
