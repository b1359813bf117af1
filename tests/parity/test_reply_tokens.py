"""Pairs and rated replies have the token ids and the masks that TRL's trainers give them."""

from unittest import mock

import apart
import materials
import pytest
import real_templates
import reference
from product import json_lines, trainyard, write_recipe
from tokenizers import Regex, pre_tokenizers
from tool_chats import TOOLS

pytestmark = pytest.mark.slow


def turns(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


def reply(text):
    return [{"role": "assistant", "content": text}]


HISTORY = ("When is the next train?", "At dawn.", "And the slow one?")
EXPLICIT = [
    {"prompt": turns(*HISTORY[:count]), "chosen": reply("The slow train is late."), "rejected": reply("The end")}
    for count in (1, 3)
]
IMPLICIT = [{side: row["prompt"] + row[side] for side in ("chosen", "rejected")} for row in EXPLICIT]
# In the last two, a token spans the prompt's end.
STRINGS = [
    {"prompt": "the slow", "chosen": " train", "rejected": " signal<|im_end|>"},
    {"prompt": "the slow ", "chosen": "train", "rejected": "7"},
    {"prompt": "the slow tr", "chosen": "ain", "rejected": "ack"},
]
JOINED = [{side: row["prompt"] + row[side] for side in ("chosen", "rejected")} for row in STRINGS] + [
    {"chosen": "\n\nHuman: the train\n\nAssistant: slow", "rejected": "\n\nHuman: the train\n\nAssistant: dawn"},
    {"chosen": "the slow train", "rejected": "the slow train at dawn"},
]


def make_tokenizer(name):
    """Like these models' own tokenizers, it keeps line breaks together, so that no token spans a prompt's end."""
    tokenizer = real_templates.make_tokenizer(name)
    tokenizer.backend_tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(r"\n+"), "isolated"), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    return tokenizer


def trl_samples(task, rows, lab, tokenizer, folder):
    apart.enable_trl()
    import datasets
    import trl

    trainer, config = {"dpo": (trl.DPOTrainer, trl.DPOConfig), "kto": (trl.KTOTrainer, trl.KTOConfig)}[task]
    options = config(output_dir=str(folder), use_cpu=True, bf16=False, report_to=[], max_length=None)
    tokenizer.pad_token = tokenizer.eos_token
    model, start = (reference.load_model(lab.model("llama-tied")) for _ in range(2))
    with mock.patch.object(datasets.Dataset, "shuffle", lambda self, **_: self):
        dataset = trainer(
            model, start, args=options, processing_class=tokenizer, train_dataset=datasets.Dataset.from_list(rows)
        ).train_dataset

    def sequence(row, side):
        prompt, rest = row["prompt_ids"], row[f"{side}_ids"]
        return {"input_ids": prompt + rest, "labels": [reference.NO_LOSS] * len(prompt) + rest}

    if task == "kto":
        return [{**sequence(row, "completion"), "label": row["label"]} for row in dataset]
    return [{side: sequence(row, side) for side in ("chosen", "rejected")} for row in dataset]


def assert_same_samples(lab, folder, tokenizer, task, rows, template="auto"):
    tokenizer.save_pretrained(folder / "tokenizer")
    settings = {"task": task, "model.source": "preset:tiny-llama", "model.tokenizer": "./tokenizer", "output": "run"}
    settings |= {"model.template": template, "data.train": materials.write_rows(folder / "rows.jsonl", rows)}
    recipe = write_recipe(folder / "recipe.yaml", settings | {"data.max_length": 4000})
    samples = json_lines(trainyard("preview", recipe, "--json", "--rows=99"))
    assert samples == trl_samples(task, rows, lab, tokenizer, folder)


def as_rated(pairs):
    sides = ("chosen", "rejected")
    return [
        {"prompt": row["prompt"], "completion": row[side], "label": side == "chosen"} for row in pairs for side in sides
    ]


@pytest.mark.parametrize("name", ["qwen2_5", "qwen3", "llama3", "gemma3", "phi3"])
def test_conversations_under_real_templates(lab, tmp_path, name):
    tokenizer = make_tokenizer(name)
    for task, rows in (("dpo", EXPLICIT), ("dpo", IMPLICIT), ("kto", as_rated(EXPLICIT))):
        assert_same_samples(lab, tmp_path, tokenizer, task, rows)


def test_tools_template_arguments_and_a_reply_of_several_messages(lab, tmp_path):
    call = {"type": "function", "function": {"name": TOOLS[0]["function"]["name"], "arguments": {"to": "York"}}}
    steps = [{**reply("")[0], "tool_calls": [call]}, {"role": "tool", "content": "9:15"}, *reply("At 9:15.")]
    with_tools = {"prompt": turns("When?"), "chosen": steps, "rejected": reply("Never."), "tools": TOOLS}
    assert_same_samples(lab, tmp_path, make_tokenizer("qwen2_5"), "dpo", [with_tools])
    brief = [{**row, "chat_template_kwargs": {"enable_thinking": False}} for row in EXPLICIT]
    assert_same_samples(lab, tmp_path, make_tokenizer("qwen3"), "dpo", brief)


def test_strings_without_a_template(lab, tmp_path):
    for task, rows in (("dpo", STRINGS), ("dpo", JOINED), ("kto", as_rated(STRINGS))):
        assert_same_samples(lab, tmp_path, materials.make_tokenizer(), task, rows, "none")
