"""Seeded chats with tools, reasoning and masks, and the many ways in which datasets write them."""

import copy
import itertools
import json

SCRIPTS = [
    "the 9:15 to Leeds",
    "Поезд в Омск",
    "今天的火车",
    "قطار الصباح",
    "रेलगाड़ी",
    "café 🚂",
    'a "b"\\c',
    "x\ny",
    "<b> & {{ z }}",
]
SCHEMA = {"type": "object", "properties": {"to": {"type": "string", "description": "A town."}}, "required": ["to"]}
TOOLS = [{"type": "function", "function": {"name": "route", "description": "Finds trains.", "parameters": SCHEMA}}]
MASKS = [("weight", 0), ("loss", False), ("loss_weight", 0.0), ("train", False), ("masked", True), ("loss_mask", "0")]


class Chat:
    """`messages` is in transformers' format. Each text begins and ends with a unique word."""

    def __init__(self, generator, typed, has_tools):
        self.generator, self.typed = generator, typed
        self.numbers = itertools.count()
        self.tools = TOOLS if has_tools else None
        self.messages, self.reasoning, self.masked = [], {}, set()
        if generator.random() < 0.4:
            self.messages.append({"role": "system", "content": self.text()})
        for _ in range(generator.choice([1, 1, 2, 3, 11])):
            self.messages.append({"role": "user", "content": self.text()})
            if has_tools and generator.random() < 0.6:
                self.add_call()
            self.add_reply({"content": self.text()})
        self.masked.discard(generator.choice(self.replies()))

    def word(self):
        return f"Qz{next(self.numbers)}zQ"

    def text(self):
        middle = self.typed if self.generator.random() < 0.1 else self.generator.choice(SCRIPTS)
        return f"{self.word()} {middle} {self.word()}"

    def add_reply(self, fields):
        if self.generator.random() < 0.25:
            self.masked.add(len(self.messages))
        if "tool_calls" not in fields and self.generator.random() < 0.3:
            self.reasoning[len(self.messages)] = self.text()
        self.messages.append({"role": "assistant", **fields})

    def add_call(self):
        call = {"id": f"call{len(self.messages):05}", "type": "function"}
        call["function"] = {"name": "route", "arguments": {"to": self.word()}}
        self.add_reply({"content": "", "tool_calls": [call]})
        self.messages.append({"role": "tool", "tool_call_id": call["id"], "name": "route", "content": self.word()})

    def replies(self):
        return [index for index, message in enumerate(self.messages) if message["role"] == "assistant"]

    def with_reasoning(self, in_field):
        messages = copy.deepcopy(self.messages)
        for index, text in self.reasoning.items():
            if in_field:
                messages[index]["reasoning_content"] = text
            else:
                messages[index]["content"] = f"<think>\n{text}\n</think>\n\n{messages[index]['content']}"
        return messages

    def row(self):
        """Writes the chat in one of the dataset formats, with random variations."""
        choice = self.generator.choice
        messages = self.with_reasoning(choice([False, True]))
        write = choice([as_openai, as_old_openai, as_share_gpt])
        written = [write(message, choice) for message in messages]
        for index in self.masked:
            written[index].update([choice(MASKS)])
        bare = self.tools and [tool["function"] for tool in self.tools]
        if write is as_share_gpt:
            return {"conversations": written, "tools": json.dumps(bare) if bare else ""}
        return {"messages": written, **({"functions": bare} if write is as_old_openai else {"tools": self.tools})}


def as_openai(message, choice):
    for call in message.get("tool_calls", []):
        call["function"]["arguments"] = choice([json.dumps, dict])(call["function"]["arguments"])
        message["content"] = choice(["", None])
    if message["content"] and choice([False, True]):
        message["content"] = [{"type": "text", choice(["text", "value"]): message["content"]}]
    return message | {"role": choice(["system", "developer"]) if message["role"] == "system" else message["role"]}


def as_old_openai(message, _choice):
    if message["role"] == "tool":
        return {"role": "function", "name": message["name"], "content": message["content"]}
    for call in message.pop("tool_calls", []):
        function = call["function"] | {"arguments": json.dumps(call["function"]["arguments"])}
        return {"role": "assistant", "content": None, "function_call": function}
    return message


def as_share_gpt(message, choice):
    for call in message.get("tool_calls", []):
        return {"from": choice(["function_call", "tool_call"]), "value": json.dumps(call["function"])}
    names = {"system": ["system"], "user": ["human", "User"], "assistant": ["gpt", "bot"], "tool": ["observation"]}
    reasoning = {key: value for key, value in message.items() if key == "reasoning_content"}
    return {"from": choice(names[message["role"]]), "value": message["content"], **reasoning}
