"""Compares `generate` and `chat` with transformers: sampling, streaming, and that the KV cache changes no answer."""

import contextlib
import json
import os
import pty
import re
import select
import signal
import subprocess

import pytest
import reference
import torch
from chat_client import chat, chat_events, named
from materials import tokenizer_of
from product import PROGRAMS, TIMEOUT_SECONDS, trainyard, trainyard_fails
from transformers import (
    LogitsProcessorList,
    RepetitionPenaltyLogitsProcessor,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
)

PROMPT = "the slow train leaves at dawn"


def generate(source, *options):
    return json.loads(trainyard("generate", source, PROMPT, "--json", "--max-new-tokens", 40, *options))


class Transformers:
    def __init__(self, source):
        self.model, self.tokenizer = reference.load_model(source), tokenizer_of(source)

    def prompt_ids(self, *contents, system=None):
        messages = [{"role": "assistant" if i % 2 else "user", "content": text} for i, text in enumerate(contents)]
        messages = [{"role": "system", "content": system}] * bool(system) + messages
        return self.tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)

    def scores(self, reply, processors=()):
        """Returns one row per token of the reply, computed without a KV cache."""
        ids = torch.tensor([reply["prompt_ids"] + reply["ids"]])
        with torch.no_grad():
            logits = self.model(input_ids=ids).logits[:, :, : len(self.tokenizer)]
        ends = range(len(reply["prompt_ids"]), ids.shape[1])
        return torch.cat([LogitsProcessorList(processors)(ids[:, :end], logits[:, end - 1]) for end in ends])

    def assert_greedy(self, reply, processors=()):
        assert self.scores(reply, processors).argmax(1).tolist() == reply["ids"]
        assert reply["text"] == self.tokenizer.decode(reply["ids"])


SAMPLINGS = {
    "--temperature 1.7": [TemperatureLogitsWarper(1.7)],
    "--top-k 5": [TopKLogitsWarper(5)],
    "--top-p 0.6": [TopPLogitsWarper(0.6)],
    "--repetition-penalty 1.5 --temperature 0.7 --top-k 30 --top-p 0.8": [
        RepetitionPenaltyLogitsProcessor(1.5),
        TemperatureLogitsWarper(0.7),
        TopKLogitsWarper(30),
        TopPLogitsWarper(0.8),
    ],
}


@pytest.mark.parametrize("flags", SAMPLINGS)
def test_tokens_are_drawn_with_the_probabilities_of_transformers(lab, flags):
    source = lab.model("llama-biased")
    reply = generate(source, *flags.split(), "--seed", 1)
    scores = Transformers(source).scores(reply, SAMPLINGS[flags])
    expected = scores.softmax(1)[range(len(scores)), reply["ids"]]
    assert len(expected) > 20
    assert reply["probabilities"] == pytest.approx(expected.tolist(), rel=1e-4)
    assert scores.argmax(1).tolist() != reply["ids"]


def test_a_penalty_alone_stays_greedy(lab):
    source = lab.model("llama-tied")
    reply = generate(source, "--repetition-penalty", 2, "--system", "at dawn")
    peer = Transformers(source)
    assert reply["prompt_ids"] == peer.prompt_ids(PROMPT, system="at dawn")
    peer.assert_greedy(reply, [RepetitionPenaltyLogitsProcessor(2.0)])
    assert peer.scores(reply).argmax(1).tolist() != reply["ids"]


def test_a_new_seed_is_drawn_and_repeats_its_reply(lab):
    source = lab.model("gpt2")
    first, other = (generate(source, "--temperature", 1) for _ in range(2))
    assert first["seed"] != other["seed"]
    options = ("--temperature", 1, "--seed", first["seed"], "--max-new-tokens", 40)
    assert trainyard("generate", source, PROMPT, *options) == first["text"] + "\n"


def test_a_stop_string_over_several_tokens_is_never_shown(lab):
    source = lab.model("gpt2")
    options = ("--temperature", 1, "--seed", 4, "--max-new-tokens", 200)
    whole = trainyard("generate", source, PROMPT, *options)
    stop = re.findall("[!-~]{6}", whole)[-1]
    streamed = trainyard("generate", source, "--stop", "never", f"--stop={stop}", PROMPT, *options)
    assert streamed == whole.partition(stop)[0] + "\n"


@pytest.mark.parametrize("flags", ["--temperature nan", "--top-p 1.5", "--top-k -1", "--repetition-penalty 0"])
def test_an_invalid_setting_is_rejected(flags):
    assert flags.split()[0] in trainyard_fails(2, "generate", "preset:tiny-gpt2", PROMPT, *flags.split()).stderr


@pytest.mark.parametrize("model", ["gpt2", "qwen2"])
def test_a_chat_reuses_its_cache_and_answers_as_without_one(lab, model):
    """The long question exceeds Qwen's sliding window."""
    source, long = lab.model(model), "signal. café 12 " * 130
    requests = [
        {"content": PROMPT},
        {"content": long},
        {"command": "undo"},
        {"content": "yard"},
        {"command": "retry"},
        {"command": "clear"},
        {"command": "system", "content": "wagons"},
        {"content": PROMPT},
    ]
    events = chat_events(source, requests, "--max-new-tokens", 12, "--system", "dawn")
    replies = first, second, third, again, fresh = named(events, "reply")
    peer = Transformers(source)
    assert [reply["prompt_ids"] for reply in replies] == [
        peer.prompt_ids(PROMPT, system="dawn"),
        peer.prompt_ids(PROMPT, first["text"], long, system="dawn"),
        *[peer.prompt_ids(PROMPT, first["text"], "yard", system="dawn")] * 2,
        peer.prompt_ids(PROMPT, system="wagons"),
    ]
    for reply in replies:
        peer.assert_greedy(reply)
    assert "".join(event["text"] for event in named(events, "text")) == "".join(reply["text"] for reply in replies)
    assert len(second["prompt_ids"]) - second["cached_tokens"] > 512
    assert first["cached_tokens"] == 0
    assert 0 < fresh["cached_tokens"] < len(first["prompt_ids"]) <= second["cached_tokens"]
    assert again["cached_tokens"] == len(third["prompt_ids"]) - 1


def test_a_retry_that_is_rejected_keeps_the_exchange(lab):
    source = lab.model("llama-biased")
    system = [{"command": "system", "content": text} for text in ("12 " * 200, "dawn")]
    requests = [{"content": "the"}, system[0], {"command": "retry"}, system[1], {"content": "yard"}]
    events = chat_events(source, requests, "--max-new-tokens", 6, "--context", 200)
    first, second = named(events, "reply")
    assert len(named(events, "error")) == 1
    assert second["prompt_ids"] == Transformers(source).prompt_ids("the", first["text"], "yard", system="dawn")


def test_a_full_context_forgets_the_oldest_and_bad_requests_lose_nothing(lab):
    source = lab.model("llama-biased")
    bad = ["{", "[]", {"content": 1}, {"prompt": "a"}, {"command": "fly"}, {"content": "12 " * 200}]
    requests = [{"command": "undo"}, {"content": "the"}, *bad, *({"content": word} for word in ("slow", "train") * 3)]
    events = chat_events(source, requests, "--max-new-tokens", 6, "--context", 130)
    assert len(named(events, "error")) == 1 + len(bad)
    peer, said = Transformers(source), []
    for question, reply in zip(("the", *("slow", "train") * 3), named(events, "reply"), strict=True):
        if reply["forgotten"]:
            assert len(peer.prompt_ids(*said[2 * reply["forgotten"] - 2 :], question)) + 6 > 130
        said = [*said[2 * reply["forgotten"] :], question]
        assert reply["prompt_ids"] == peer.prompt_ids(*said)
        assert len(reply["prompt_ids"]) + 6 <= 130
        peer.assert_greedy(reply)
        said.append(reply["text"])
    assert 2 < len(said) < 14


def test_a_piped_chat_reads_lines_as_people_save_them(lab):
    source = lab.model("llama-biased")
    requests = [{"content": "the\nyard"}, {"command": "clear"}, {"content": "/usr/bin at dawn"}]
    replies = named(chat_events(source, requests, "--max-new-tokens", 6), "reply")
    result = chat(source, "\ufeffthe\\\r\nyard\r\n\r\n/clear\r\n/usr/bin at dawn\n/fly\nthe", "--max-new-tokens", 6)
    assert result.stdout.decode() == "".join(reply["text"] + "\n" for reply in replies)
    assert result.returncode == 2 and b"no command /fly" in result.stderr


def test_chat_samples_as_the_models_generation_config_says(lab, tmp_path):
    for file in lab.model("llama-biased").iterdir():
        if file.name != "generation_config.json":
            (tmp_path / file.name).symlink_to(file)
    (tmp_path / "generation_config.json").write_text(json.dumps({"do_sample": True, "temperature": 0.6}))
    requests = [{"content": PROMPT}, {"command": "retry"}]
    reply, again = named(chat_events(tmp_path, requests, "--max-new-tokens", 9, "--seed", 3), "reply")
    scores = Transformers(tmp_path).scores(reply, [TemperatureLogitsWarper(0.6), TopKLogitsWarper(50)])
    assert reply["probabilities"] == pytest.approx(scores.softmax(1)[range(9), reply["ids"]].tolist(), rel=1e-4)
    assert again["seed"] == 4 and again["ids"] != reply["ids"]


@contextlib.contextmanager
def endless_chat(lab, tmp_path, stdin, *options):
    """A model whose greedy reply would continue for minutes."""
    for file in lab.model("llama-tied").iterdir():
        if file.name != "config.json":
            (tmp_path / file.name).symlink_to(file)
    config = json.loads((lab.model("llama-tied") / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 10**6}))
    command = [PROGRAMS / "trainyard", "chat", tmp_path, "--max-new-tokens", "999999", *options]
    with subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(stream, end):
    text = b""
    while end not in text:
        assert select.select([stream], [], [], TIMEOUT_SECONDS)[0]
        more = os.read(stream.fileno(), 65536)
        assert more, text[-300:]
        text += more
    return text


def test_an_interruption_ends_a_json_clients_reply_but_not_its_chat(lab, tmp_path):
    with endless_chat(lab, tmp_path, subprocess.PIPE, "--json") as process:
        read_until(process.stdout, b'"ready"')
        for _ in range(2):
            process.stdin.write(json.dumps({"content": PROMPT}).encode() + b"\n")
            read_until(process.stdout, b'"event":"text"')
            process.send_signal(signal.SIGINT)
            read_until(process.stdout, b'"ending":"interrupted"')
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=TIMEOUT_SECONDS)
        assert process.returncode == 0


def test_in_a_terminal_ctrl_c_stops_the_reply_and_then_the_chat(lab, tmp_path):
    keyboard, terminal = pty.openpty()
    with endless_chat(lab, tmp_path, terminal) as process:
        read_until(process.stderr, b"> ")
        os.write(keyboard, PROMPT.encode() + b"\n")
        assert select.select([process.stdout], [], [], TIMEOUT_SECONDS)[0]
        process.send_signal(signal.SIGINT)
        read_until(process.stderr, b"> ")
        os.write(keyboard, b"/undo\n")
        read_until(process.stderr, b"are removed.\n> ")
        process.send_signal(signal.SIGINT)
        assert process.wait(TIMEOUT_SECONDS) == -signal.SIGINT
    os.close(keyboard)
    os.close(terminal)
