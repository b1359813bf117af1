"""A client for tests/text/probe.cpp, which exposes core/text to the tests."""

import itertools
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

PROGRAM = Path(__file__).resolve().parents[2] / "build/tests/bin/text_probe"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"


class Probe:
    def __init__(self, process):
        self.process = process

    def ask(self, action, **request):
        self.process.stdin.write(json.dumps({"action": action, **request}, default=str).encode() + b"\n")
        self.process.stdin.flush()
        return json.loads(self.process.stdout.readline())

    def load(self, folder, template="auto"):
        facts = self.ask("load", folder=folder, template=template)
        assert "error" not in facts, facts["error"]
        return facts


def running_probe() -> Iterator[Probe]:
    with subprocess.Popen([PROGRAM], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Probe(process)


def supervised_spans(ids, labels):
    """Yields each supervised span as (the ids before it, its ids)."""
    start = 0
    for has_loss, group in itertools.groupby(labels, lambda label: label != -100):
        end = start + len(list(group))
        if has_loss:
            yield ids[:start], ids[start:end]
        start = end


def hub_tokenizer(name):
    files = ["config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"]
    try:
        return Path(snapshot_download(name, allow_patterns=files))
    except OSError as error:
        pytest.skip(f"Cannot download {name}: {error}")
