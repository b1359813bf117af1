"""Escape sequences in data or model output never reach a terminal, and redirected output stays exact."""

import json
import os
import re
import subprocess
from pathlib import Path

import materials
import pytest
import torch
import transformers
from product import PROGRAMS, TIMEOUT_SECONDS, attempt, json_lines, on_terminal, trainyard, trainyard_fails

TRAINYARD = PROGRAMS / "trainyard"
NASTY = "a\x1b]0;t\x07\x1b[31m\r\x7f\x9b\u202e\u2066é日"
SHOWN = r"a\x1b]0;t\x07\x1b[31m\x0d\u007f\u009b\u202e\u2066é日"
# No byte occurs twice, and several characters span more than one token.
REPLY = "\x1b[2J\r\x9b\u202eé"


def assert_harmless(shown):
    plain = re.sub(r"\x1b\[(0|31|32|33)m|\r\x1b\[K|\r\n", "", shown)
    assert not re.search("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", plain), ascii(shown)


def test_data_and_names_are_shown_and_json_keeps_them(lab, tmp_path):
    rows = materials.write_rows(tmp_path / f"{NASTY}.jsonl", [{"prompt": "Q", "completion": NASTY}] * 5)
    recipe, _ = lab.prepare("preset:tiny-llama", {"data.train": rows, "data.validation": [], "train.epochs": 1})
    run = tmp_path / NASTY
    assert_harmless(on_terminal(TRAINYARD, "train", recipe, f"output={run}", "schedule.warmup_steps=0"))

    for command in (["preview", recipe], ["runs"], ["samples", run, "1"], ["status", run / "none"]):
        piped = attempt(TRAINYARD, *command)
        for shown in (on_terminal(TRAINYARD, *command), piped.stdout + piped.stderr):
            assert SHOWN in shown, command
            assert_harmless(shown)

    shown = on_terminal(TRAINYARD, "status", run, "--json")
    assert_harmless(shown)
    assert json.loads(shown)["name"] == json.loads(trainyard("status", run, "--json"))["name"] == NASTY
    sample = json_lines(trainyard("preview", recipe, "--json", "--details"))[0]
    assert sample["file"].endswith(rows.name)


@pytest.mark.parametrize(
    "name", [b"\x9b", b"\xc0\x9b", b"\xe0\x82\x9b", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xe2\x80"]
)
def test_bytes_that_are_not_utf8_are_spelled_out(tmp_path, name):
    errors = trainyard_fails(2, "status", tmp_path / os.fsdecode(name + b"!")).stderr
    assert "".join(f"\\x{byte:02x}" for byte in name) + "!" in errors


@pytest.fixture(scope="module")
def parrot(lab, tmp_path_factory):
    """A bigram model that continues "x" with REPLY, one byte at a time."""
    run = lab.train("preset:tiny-llama", {"train.max_steps": 1, "schedule.warmup_steps": 0})
    folder = tmp_path_factory.mktemp("parrot") / "model"
    trainyard("export", run.folder, "--format", "hf", "--out", folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    chain = [*tokenizer.encode("x" + REPLY, add_special_tokens=False), tokenizer.eos_token_id]
    model = transformers.LlamaForCausalLM(transformers.AutoConfig.from_pretrained(folder, tie_word_embeddings=False))
    with torch.no_grad():
        for name, weight in model.named_parameters():
            weight.fill_("norm" in name)
        for place in range(len(chain) - 1):
            model.model.embed_tokens.weight[chain[place], place] = 1
            model.lm_head.weight[chain[place + 1], place] = 1
    model.save_pretrained(folder)
    return [TRAINYARD, "generate", folder, "x", "--raw", "--device", "cpu"]


def test_a_streamed_reply_is_escaped_on_a_terminal_and_exact_in_a_file(parrot):
    assert on_terminal(*parrot).endswith(r"\x1b[2J\x0d\u009b\u202eé" + "\r\n")
    assert attempt(*parrot).stdout == REPLY + "\n"


def test_output_to_a_full_disk_is_a_failure(parrot):
    for command in (parrot, [*parrot, "--json"], [TRAINYARD, "settings"], [TRAINYARD, "generate", "--help"]):
        with Path("/dev/full").open("w") as full:
            result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, timeout=TIMEOUT_SECONDS)
        assert result.returncode == 1, command
        assert "Cannot write to standard output" in result.stderr
