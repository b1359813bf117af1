"""Tools, calls, results and reasoning against transformers' apply_chat_template. As in test_text_chat.py, a
`generation` block tells transformers alone where the loss belongs."""

import json

import pytest
from chat_checks import assert_same_replies, make_tokenizer
from text_probe import running_probe
from tool_chats import CHATS, QWEN_CHATS, TEMPLATES, TOOLS
from transformers import AutoTokenizer

probe = pytest.fixture(running_probe, name="probe")


@pytest.mark.parametrize("family", TEMPLATES)
def test_calls_and_reasoning_carry_loss_and_results_do_not(probe, tmp_path, family):
    reference = make_tokenizer("bytes")
    reference.chat_template = TEMPLATES[family]
    reference.save_pretrained(tmp_path)
    probe.load(tmp_path)
    for messages in CHATS + (QWEN_CHATS if family == "qwen3" else []):
        for tools in [TOOLS, None]:
            assert_same_replies(probe, reference, messages, tools)


@pytest.mark.parametrize("place", ["files", "config"])
def test_a_chat_with_tools_takes_the_template_for_them(probe, tmp_path, place):
    reference = make_tokenizer("bytes")
    needs_tools = "{% for tool in tools %}{% endfor %}" + TEMPLATES["qwen3"]
    reference.chat_template = {"default": TEMPLATES["llama3.1"], "tool_use": needs_tools}
    reference.save_pretrained(tmp_path / "model")
    if place == "config":
        for file in (tmp_path / "model").rglob("*.jinja"):
            file.unlink()
        config = tmp_path / "model/tokenizer_config.json"
        listed = [{"name": name, "template": text} for name, text in reference.chat_template.items()]
        config.write_text(json.dumps(json.loads(config.read_text()) | {"chat_template": listed}))
    facts = probe.load(tmp_path / "model")
    probe.ask("save", folder=tmp_path / "saved")
    assert probe.load(tmp_path / "saved") == facts
    for tools in [TOOLS, [], None]:
        assert_same_replies(probe, reference, CHATS[1], tools)
        assert_same_replies(probe, AutoTokenizer.from_pretrained(tmp_path / "saved"), CHATS[1], tools)
