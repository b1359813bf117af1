"""Generated chats under real models' templates: each reply is fully trained, after the prompt that transformers would
give it at inference, and nothing else is trained."""

import json
import random
import re
import sys
from collections import defaultdict
from pathlib import Path

import jinja2
import materials
import pytest
from generated_chats import SCRIPTS, TOOLS, Chat
from product import json_lines, trainyard, write_recipe
from text_probe import supervised_spans
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

TEMPLATES = Path(sys.prefix) / "apart/trl/chat_templates"
# The BOS and end-of-turn tokens, and the templates.
FAMILIES = {
    ("<|begin_of_text|>", "<|eot_id|>"): "llama3 llama3_1 llama3_1_v2 llama3_2",
    ("<s>", "</s>"): "mistral mistral_v2 mistral_v3 mistral_7b_v0_3 mistral_nemo tinyllama",
    ("<|endoftext|>", "<|im_end|>"): "qwen2 qwen2_base qwen2_5 qwen2_5_v2 qwen2_5_base qwen3 qwen3_v2 smollm2 "
    "qwen3_instruct_2507 qwen3_instruct_2507_v2 qwen3_thinking_2507",
    ("<\uff5cbegin▁of▁sentence\uff5c>", "<\uff5cend▁of▁sentence\uff5c>"): "deepseek_r1_distill deepseek_r1_distill_v2",
    ("<s>", "<|end|>"): "phi3 phi3_5",
}
CASES = {name: tokens for tokens, names in FAMILIES.items() for name in names.split()}
SPECIAL = re.compile(r"<[|\uff5c][\w▁]+[|\uff5c]>|\[/?(?:INST|SYSTEM_PROMPT|TOOL_\w+|AVAILABLE_TOOLS)\]")
WORD = re.compile(r"Qz\d+zQ")


def make_tokenizer(template, begin, end):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=700,
        special_tokens=sorted({begin, end, *SPECIAL.findall(template)}),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    # With tokens that would span the boundary between a prompt and its reply.
    tokenizer.train_from_iterator([*SCRIPTS, template, *[" Qz\n\n\n Qz"] * 99], trainer)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token=begin, eos_token=end, chat_template=template)


class Inference:
    """What transformers gives the model."""

    def __init__(self, tokenizer):
        self.tokenizer = tokenizer
        question = {"role": "user", "content": "Q"}
        self.takes_tools = "Finds trains" in self.render([question], TOOLS)
        self.takes_system = "Brief" in self.render([{"role": "system", "content": "Brief"}, question])
        self.has_reasoning_field = "reasoning_content" in tokenizer.chat_template

    def render(self, messages, tools=None, **variables):
        try:
            return self.tokenizer.apply_chat_template(
                messages, tools=tools, add_generation_prompt=True, tokenize=False, **variables
            )
        except jinja2.TemplateError:
            return ""

    def prompt(self, chat, index, variables):
        messages = chat.with_reasoning(self.has_reasoning_field)[:index]
        if messages[0]["role"] == "system" and not self.takes_system:
            system = messages.pop(0)
            messages[0]["content"] = f"{system['content']}\n\n{messages[0]['content']}"
        return self.render(messages, chat.tools, **variables)


def without_ids(text):
    """Formats that have no call ids get made-up ones."""
    return re.sub(r'id": "\w{9}"', 'id": ""', text)


def assert_reply(inference, chat, index, variables, stretch):
    tokenizer, message = inference.tokenizer, chat.messages[index]
    prompt, reply = (tokenizer.decode(ids) for ids in stretch)
    assert without_ids(prompt) == without_ids(inference.prompt(chat, index, variables))
    # The delimiter that was typed into a message is not a token.
    typed = f"zQ {chat.typed} Qz"
    assert stretch[0].count(tokenizer.eos_token_id) == prompt.count(chat.typed) - prompt.count(typed)
    assert typed in prompt or stretch[0] == tokenizer.encode(prompt, add_special_tokens=False)
    assert prompt.count(tokenizer.bos_token) <= 1 or not prompt.startswith(tokenizer.bos_token * 2)

    reasoning = chat.reasoning.get(index, "")
    assert WORD.findall(reply) == WORD.findall(reasoning + json.dumps(message))
    assert message["content"] in reply and reasoning in reply
    assert stretch[1][-1] == tokenizer.eos_token_id and stretch[1].count(tokenizer.eos_token_id) == 1
    for call in message.get("tool_calls", []):
        assert json.dumps(call["function"]["arguments"]) in reply
    is_thinking = prompt.rstrip().endswith("<think>")
    assert reply.count("<think>") + is_thinking == reply.count("</think>") >= bool(reasoning)


@pytest.mark.parametrize("name", CASES)
def test_each_reply_is_trained_after_the_prompt_of_inference(name, tmp_path):
    tokenizer = make_tokenizer((TEMPLATES / f"{name}.jinja").read_text(), *CASES[name])
    tokenizer.save_pretrained(tmp_path / "tokenizer")
    inference = Inference(tokenizer)
    generator = random.Random(name)
    chats = [Chat(generator, tokenizer.eos_token, inference.takes_tools and index % 2 == 0) for index in range(40)]
    variables = [{} if chat.reasoning or generator.random() < 0.7 else {"enable_thinking": False} for chat in chats]
    rows = [chat.row() | {"chat_template_kwargs": own or None} for chat, own in zip(chats, variables, strict=True)]
    settings = {
        "model.source": "preset:tiny-llama",
        "model.tokenizer": tmp_path / "tokenizer",
        "data.max_length": 99999,
    }
    settings["data.train"] = materials.write_rows(tmp_path / "chats.jsonl", rows)
    recipe = write_recipe(tmp_path / "recipe.yaml", settings)
    samples = defaultdict(list)
    for sample in json_lines(trainyard("preview", recipe, "--json", "--details", "--rows=9999")):
        samples[sample["line"] - 1].append(sample)

    for number, chat in enumerate(chats):
        stretches = [
            stretch for sample in samples[number] for stretch in supervised_spans(sample["input_ids"], sample["labels"])
        ]
        stretches.sort(key=lambda stretch: int(WORD.search(tokenizer.decode(stretch[1]))[0][2:-2]))
        trained = [index for index in chat.replies() if index not in chat.masked]
        for index, stretch in zip(trained, stretches, strict=True):
            assert_reply(inference, chat, index, variables[number], stretch)
        seen = "".join(tokenizer.decode(sample["input_ids"]) for sample in samples[number])
        assert set(WORD.findall(json.dumps(chat.messages[: trained[-1] + 1]))) <= set(WORD.findall(seen))
