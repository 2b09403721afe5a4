import subprocess
import sys

import pytest

from nbsolve.errors import UsageError
from nbsolve.models import Count, Record, estimate, local_is_installed, open_model

URL = "http://127.0.0.1:1/v1"  # never contacted


def test_records(tmp_path):
    assert open_model("none", home=tmp_path) is None
    assert open_model("local", home=tmp_path).record == Record(
        "local:HuggingFaceTB/SmolLM2-1.7B-Instruct", 8192, False, 4, True, 0, 0, rates=True
    )
    hosted = open_model("openai-compatible:a/b:7@x", home=tmp_path, base_url=URL, overrides={"context": 99})
    assert (hosted.record.name, hosted.record.context) == ("openai-compatible:a/b:7@x", 99)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("gpt-4o", {}, "unknown model"),
        ("acme:big", {}, "unknown model"),
        ("openai-compatible:", {"base_url": URL}, "unknown model"),
        ("openai-compatible@eu:big", {"base_url": URL}, "no endpoint"),
        ("local:/no/such/folder", {}, "neither a hub id"),
        ("local", {"overrides": {"contxt": 1}}, "contxt"),
        ("openai-compatible:big", {}, "NBSOLVE_BASE_URL"),
        *(
            ("openai-compatible:big", {"base_url": url}, "malformed")
            for url in (
                "localhost:80",
                "ftp://localhost",
                "http://",
                "http://a b",
                "http://[",
                "http://a\tb",
                "http://a:99999",
            )
        ),
        ("openai-compatible:big", {"base_url": "http://me:secret@localhost"}, "password"),
        ("openai-compatible:big", {"base_url": URL, "api_key_env": "ODD_KEY"}, "check ODD_KEY"),
        ("claude-haiku-4-5", {}, "use anthropic:claude-haiku-4-5"),
        ("anthropic:m", {}, "needs a key: set ANTHROPIC_API_KEY"),
        ("ollama:m", {"profile": "quick"}, "choose from fast, reasoning"),
        *(
            ("ollama:m", {"providers": providers}, cause)
            for providers, cause in [
                ({"a": 3}, "providers.a must be a table"),
                ({"local": {}}, "cannot have that name"),
                ({"a": {"api_key": "secret"}}, "no such field"),
                ({"a": {"api_key_env": "sk-secret"}}, "not the key"),
                ({"a": {"protocol": "grpc"}}, "'chat'"),
                ({"a": {"models": {"b": {"context": "8k"}}}}, "providers.a.models.b.context"),
                ({"a": {"models": {"b": {"input_price": -1}}}}, "not negative"),
                ({"a": {"models": ["b"]}}, "models must be a table"),
            ]
        ),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, monkeypatch, name, settings, cause):
    monkeypatch.setenv("ODD_KEY", "secret\nmore")
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    with pytest.raises(UsageError, match=cause) as caught:
        open_model(name, home=tmp_path, **settings)
    assert "secret" not in str(caught.value)


def test_local_without_its_extra(tmp_path, monkeypatch):
    assert local_is_installed()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(UsageError, match=r"nbsolve\[local\]"):
        open_model("local", home=tmp_path)


def test_opening_imports_nothing_heavy(tmp_path):
    code = (
        "import sys, pathlib, nbsolve.models as models\n"
        "model = models.open_model('local', home=pathlib.Path())\n"
        "model.record, model.count('text'), models.offered()\n"
        "models.open_model('ollama:m', home=pathlib.Path()).count('text')\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    heavy = {"numpy", "onnxruntime", "tokenizers", "huggingface_hub", "httpx", "pydantic", "jinja2"}
    assert heavy.isdisjoint(loaded)


@pytest.mark.parametrize("damaged", [False, True])
def test_hosted_counting_is_an_estimate_without_the_vocabulary(tmp_path, monkeypatch, damaged):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "tiktoken", None)  # it would download
    if damaged:
        (tmp_path / "fb374d419588a4632f3f557e76b4b70aebbca790").write_text("half a vocabulary")
    model = open_model("openai-compatible:big", home=tmp_path, base_url=URL)
    assert model.count("one two three") == Count(3, "estimate")


def test_the_estimate_follows_tables_and_other_scripts():
    assert [estimate(text).tokens for text in ("", "0 1 1 0", "你好世界", "0.123456")] == [0, 7, 4, 4]
