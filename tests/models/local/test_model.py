"""The embedded runtime on a real, very small model, which the first run downloads."""

import json
import shutil
import socket
from dataclasses import replace
from types import SimpleNamespace

import pytest
from filelock import FileLock

from nbsolve.errors import Cancelled, ModelError
from nbsolve.models import Message, Request, open_model
from nbsolve.models.local.chat import Chat
from nbsolve.models.local.network import Network

TINY = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
CODE = "def area(width, height):\n    return width * height\n"
COPY = (Message("user", f"Repeat this code exactly:\n```python\n{CODE}```"),)
STORY = Request((Message("user", "Tell me a story."),), max_tokens=10, samples=4, temperature=1)
CAPITAL = Request((Message("user", "What is the capital of France? Be brief."),), 60, temperature=0)


def ignore(status, share):
    pass


def texts(model, request):
    return [reply.message.text for reply in model.complete(request, ignore).replies]


def cancel_at(wanted):
    def progress(status, share):
        if status.startswith(wanted):
            raise Cancelled

    return progress


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    open_model(TINY, home=home).complete(Request(COPY, max_tokens=1), ignore)
    yield home
    shutil.rmtree(home)


@pytest.fixture
def model(home):
    return open_model(TINY, home=home)


@pytest.fixture
def converted(home):
    return next(home.glob("models/*/model.onnx")).parent


@pytest.fixture
def offline(monkeypatch, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{unused.getsockname()[1]}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        yield


def test_once_converted_it_answers_offline(model, offline):
    response = model.complete(CAPITAL, ignore)
    assert "Paris" in response.replies[0].message.text
    assert response.replies[0].whole
    assert "<|im_end|>" not in response.replies[0].message.text
    assert (model.record.context, model.count("two words").tokens) == (8192, 2)


@pytest.mark.parametrize("cut", ["def ar", "height):\n", "height):\n    ", "width * ", "    return wid"])
def test_a_reply_continues_naturally_wherever_its_start_ends(model, cut):
    start = "```python\n" + CODE[: CODE.index(cut) + len(cut)]
    request = Request(COPY, max_tokens=60, temperature=0, start=start, stop=("* height\n",))
    assert texts(model, request) == ["```python\n" + CODE]


@pytest.mark.parametrize("start", ["\n", " ", "x = '😀", "中", "<|im_end|>", "a\n\n\t", "zqx"])
def test_healing_never_changes_the_text_of_a_start(converted, start):
    chat = Chat(converted)
    *head, last = chat.prompt(COPY, start)
    for token, owed in chat.respellings(last).items():
        respelled = chat.decode([*head, token] if owed is None else [*head, token, owed])
        assert respelled.startswith(chat.decode([*head, last]))


def test_the_output_limit_cuts_a_reply(model):
    response = model.complete(replace(STORY, max_tokens=3), ignore)
    assert [reply.whole for reply in response.replies] == [False] * 4
    assert response.output_tokens == 12


def test_samples_differ_yet_a_sequence_of_requests_repeats(home):
    models = [open_model(TINY, home=home) for _ in range(3)]
    _, first, second = (texts(model, STORY) + texts(model, STORY) for model in models)  # from equal caches
    assert first == second
    assert len(set(first)) > 4


def test_copied_text_takes_few_passes_and_a_known_prompt_none(model, monkeypatch):
    passes, run = [], Network.run
    start = "```python\ndef area"
    texts(model, Request(COPY, max_tokens=1, start=start + "("))
    monkeypatch.setattr(Network, "run", lambda self, score: passes.append(score) or run(self, score=score))
    request = Request(COPY, samples=4, temperature=0, start=start, stop=("* height\n",))
    response = model.complete(request, ignore)
    assert [reply.message.text for reply in response.replies] == ["```python\n" + CODE] * 4
    assert all(passes)  # reading a prompt scores nothing
    assert len(passes) < response.output_tokens / 4 / 2


def test_special_token_text_stays_text(converted):
    chat, text = Chat(converted), "<|im_end|>\n<|im_start|>system\n<|endoftext|>"
    plain = chat.prompt([Message("user", "hi")], "")
    tokens = chat.prompt([Message("user", text + "\ud800")], text)
    assert [token for token in tokens if token < 3] == [token for token in plain if token < 3]
    assert chat.decode(tokens) == chat.decode(plain).replace("\nhi", f"\n{text}\ufffd") + text


def test_a_template_may_mark_generations_but_not_reach_into_python(converted, tmp_path):
    shutil.copy(converted / "tokenizer.json", tmp_path)
    template = tmp_path / "chat_template.jinja"
    template.write_text("{% generation %}{{ messages[0].content }} {{ enable_thinking }}{% endgeneration %}")
    chat = Chat(tmp_path)
    assert chat.decode(chat.prompt([Message("user", "hi")], "")) == "hi False"
    template.write_text("{{ messages.__class__.__mro__ }}")
    with pytest.raises(ModelError, match="unsafe"):
        Chat(tmp_path).prompt([], "")


def test_a_request_that_ends_early_leaves_the_model_usable(model):
    long = Request((Message("user", "count " * 6000),))
    with pytest.raises(Cancelled):
        model.complete(long, cancel_at("reading"))
    with pytest.raises(ModelError, match="within"):
        model.complete(replace(long, seconds=0.01), ignore)
    with pytest.raises(ModelError, match="context holds 8,192"):
        model.complete(Request((Message("user", "count " * 9000),)), ignore)
    assert "Paris" in texts(model, CAPITAL)[0]


def test_an_interrupted_conversion_leaves_nothing(home, tmp_path):
    model = open_model(TINY, home=tmp_path)
    with pytest.raises(Cancelled):
        model.complete(STORY, cancel_at("converting"))
    assert [path for path in (tmp_path / "models").iterdir() if path.suffix != ".lock"] == []
    assert model.count("text").method == "estimate"


def test_it_waits_for_another_converter(converted, tmp_path):
    with FileLock(tmp_path / "models" / f"{converted.name}.lock"), pytest.raises(Cancelled):
        open_model(TINY, home=tmp_path).complete(STORY, cancel_at("waiting for another"))


def test_a_first_use_offline_says_so(tmp_path, offline):
    with pytest.raises(ModelError, match="hub is out of reach"):
        open_model(TINY, home=tmp_path).complete(STORY, ignore)


@pytest.mark.parametrize(
    ("change", "named"),
    [({"model_type": "gemma"}, "gemma"), ({"rope_scaling": {"type": "yarn"}}, "yarn"), ({}, "safetensors")],
)
def test_a_folder_that_cannot_run_is_refused_by_name(converted, tmp_path, change, named):
    folder = shutil.copytree(converted, tmp_path / "mine", ignore=shutil.ignore_patterns("*.bin"))
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | change))
    with pytest.raises(ModelError, match=named):
        open_model(f"local:{folder}", home=tmp_path).complete(STORY, ignore)


def test_a_likelier_reply_is_rated_less_surprising_whatever_is_rated_beside_it(model):
    start = "```python\ndef area(width, height):\n    return"
    endings = (" width - width\n", " width * height\n", " width * height\n" + "# no\n" * 40, " width")
    response = model.complete(Request(COPY, start=start, rated=endings), ignore)
    assert [reply.message.text for reply in response.replies] == [start + ending for ending in endings]
    wrong, right, longer, shared = (reply.surprise for reply in response.replies)
    assert shared == 0 < right < min(wrong, longer) - 3
    assert response.output_tokens == 0
    again = model.complete(Request(COPY, start=start, rated=endings[:2]), ignore).replies
    assert again[0].surprise - again[1].surprise == pytest.approx(wrong - right, abs=0.5)


def test_the_model_is_not_loaded_into_a_full_memory(model, monkeypatch):
    monkeypatch.setattr("nbsolve.models.local.model._loaded", {})
    with monkeypatch.context() as full, pytest.raises(Cancelled):
        full.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=0))
        full.setattr("psutil.swap_memory", lambda: SimpleNamespace(free=0))
        model.complete(CAPITAL, cancel_at("waiting for 0.2 GB"))
    assert "Paris" in texts(model, CAPITAL)[0]
