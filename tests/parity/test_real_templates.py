"""Generated chats under real models' templates: each reply is fully trained, after the prompt that transformers would
give it at inference, and nothing else is trained."""

import json
import random
import re
from collections import defaultdict

import jinja2
import materials
import pytest
from generated_chats import TOOLS, Chat
from product import json_lines, trainyard, write_recipe
from real_templates import TOKENS, make_tokenizer
from text_probe import supervised_spans

# Other revisions of templates that are tested by default.
SLOW = re.compile(r"gemma4(_v[34789])?|qwen3_[68]|smollm3|phi4(_mini_reasoning)?")
CASES = [pytest.param(name, marks=[pytest.mark.slow] if SLOW.fullmatch(name) else []) for name in TOKENS]
WORD = re.compile(r"Qz\d+zQ")


class Inference:
    """What transformers gives the model."""

    def __init__(self, name):
        self.tokenizer, self.tokens = make_tokenizer(name), TOKENS[name]
        template = self.tokenizer.chat_template
        question = {"role": "user", "content": "Q"}
        self.takes_tools = "Finds trains" in self.render([question], TOOLS) and "tool_calls" in template
        self.takes_system = "Brief" in self.render([{"role": "system", "content": "Brief"}, question])
        self.has_reasoning_field = "reasoning_content" in template or self.tokens.thoughts[0] != "<think>"
        self.has_json_arguments = "<parameter=" not in template and '<|"|>' not in template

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
    tokenizer, tokens, message = inference.tokenizer, inference.tokens, chat.messages[index]
    prompt, reply = (tokenizer.decode(ids) for ids in stretch)
    assert without_ids(prompt) == without_ids(inference.prompt(chat, index, variables))
    # The delimiter that was typed into a message is not a token.
    typed = f"zQ {chat.typed} Qz"
    end = tokenizer.convert_tokens_to_ids(tokens.end_of_turn)
    assert stretch[0].count(end) == prompt.count(chat.typed) - prompt.count(typed)
    assert typed in prompt or stretch[0] == tokenizer.encode(prompt, add_special_tokens=False)
    assert prompt.count(tokenizer.bos_token) <= 1 or not prompt.startswith(tokenizer.bos_token * 2)

    reasoning = chat.reasoning.get(index, "")
    assert WORD.findall(reply) == WORD.findall(reasoning + json.dumps(message))
    assert message["content"] in reply and reasoning in reply
    calls = message.get("tool_calls", [])
    stops = tokenizer.convert_tokens_to_ids([tokens.end_of_turn, tokens.end_of_calls or tokens.end_of_turn])
    assert [token for token in stretch[1] if token in stops] == [stretch[1][-1]] == [stops[bool(calls)]]
    for call in calls if inference.has_json_arguments else []:
        assert json.dumps(call["function"]["arguments"]) in reply
    opening, closing = tokens.thoughts
    is_thinking = prompt.rstrip().endswith(opening.rstrip())
    assert reply.count(opening) + is_thinking == reply.count(closing) >= bool(reasoning)
    assert opening == "<think>" or "think>" not in reply


@pytest.mark.parametrize("name", CASES)
def test_each_reply_is_trained_after_the_prompt_of_inference(name, tmp_path):
    inference = Inference(name)
    tokenizer = inference.tokenizer
    tokenizer.save_pretrained(tmp_path / "tokenizer")
    generator = random.Random(name)
    chats = [Chat(generator, TOKENS[name].end_of_turn, inference.takes_tools and index % 2 == 0) for index in range(40)]
    thinking = [{"enable_thinking": True}] if re.match("gemma4|qwen3_5_nothink", name) else [{}]
    variables = [
        generator.choice(thinking if chat.reasoning else [*thinking, {}, {"enable_thinking": False}]) for chat in chats
    ]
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
