"""Whatever tokens a model reasons in, people and scorers get its reasoning in <think> tags, and then its answer."""

import json

import materials
import pytest
from chat_client import chat_events, named
from evaluations import verdict_of
from generated_chats import TOOLS
from gguf_readers import ollama
from product import trainyard
from real_templates import make_tokenizer

CALL = {"type": "function", "function": {"name": "route", "arguments": {"to": "Leeds"}}}
THINKING = {"enable_thinking": True}
REPLIES = {
    "Why?": {"content": "Snow.", "reasoning_content": "It is cold"},
    "When next?": {"content": "At nine."},
    "Find me a way!": {"content": "", "tool_calls": [CALL]},
}


def user(content):
    return {"role": "user", "content": content}


@pytest.mark.parametrize(
    "name", ["gptoss", *(pytest.param(name, marks=pytest.mark.slow) for name in ["gemma4_v5", "qwen3_5_think"])]
)
def test_a_trained_model_is_scored_on_its_answers_and_chats_with_its_thoughts_apart(lab, tmp_path, name):
    tokenizer = make_tokenizer(name)
    tokenizer.save_pretrained(tmp_path / "tokenizer")
    rows = [{"messages": [user(question), {"role": "assistant", **reply}]} for question, reply in REPLIES.items()]
    data = materials.write_rows(tmp_path / "chats.jsonl", rows)
    changes = {"model.tokenizer": tmp_path / "tokenizer", "model.template_kwargs": THINKING, "eval.verdict": True}
    changes |= {"data.train": data, "data.validation": data, "train.batch_size": 3, "train.epochs": 150}
    changes |= {"optimizer.lr": 0.004, "optimizer.betas": [0.9, 0.99], "checkpoint.every_steps": 0}
    run = lab.train_anew("preset:tiny-llama", changes)

    _, scored = verdict_of(run)
    assert [row["prediction"] for row in scored] == [row["reference"] for row in scored]
    assert [row["prediction"] for row in scored[:2]] == ["Snow.", "At nine."] and "Leeds" in scored[2]["prediction"]

    events = chat_events(run.folder, [{"content": "Why?"}, {"content": "When next?"}], "--max-new-tokens", 60)
    first, second = named(events, "reply")
    assert first["text"] == "<think>\nIt is cold\n</think>\n\nSnow."
    assert "".join(event["text"] for event in named(events, "text")) == first["text"] + second["text"]
    history = [user("Why?"), {"role": "assistant", "content": "Snow."}, user("When next?")]
    expected = tokenizer.apply_chat_template(history, add_generation_prompt=True, **THINKING)["input_ids"]
    assert second["prompt_ids"] == expected


@pytest.mark.slow
def test_ollama_prompts_as_the_real_templates_do(lab, tmp_path):
    turns = [user("Which?"), {"role": "assistant", "content": "The 7:15."}, user('To "Zürich"?')]
    chats = [turns[:1], turns, [{"role": "system", "content": "Be brief."}, *turns]]
    names = ["gemma3", "gemma4_v5", "gemma4_v10", "qwen3_5_think", "qwen3_5_nothink", "gptoss", "phi4_mini", "smollm3"]
    with ollama(tmp_path) as server:
        for name in names:
            tokenizer, folder = make_tokenizer(name), tmp_path / name
            tokenizer.save_pretrained(folder / "tokenizer")
            run = lab.train_anew("preset:tiny-llama", {"model.tokenizer": folder / "tokenizer", "train.max_steps": 3})
            report = json.loads(trainyard("export", run.folder, "--format=gguf", "--json", "--out", folder / "export"))
            server.create(name, folder / "export/Modelfile")
            for chat in chats:
                expected = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
                assert server.render(name, chat) == expected, name
            shows_tools = "Finds trains" in tokenizer.apply_chat_template(turns, tools=TOOLS, tokenize=False)
            assert ("does not support tools" in str(report["notices"])) == shows_tools, name
