"""Published models of the newer families match transformers, learn with LoRA, and export to peft and llama.cpp.

The rows are generated sums, unless TRAINYARD_TEST_ROWS names a file of questions and answers, such as GSM8K's.
"""

import json
import os
import random
from pathlib import Path

import materials
import pytest
import reference
import torch
from adapters import load_adapter
from gguf_checks import export
from gguf_readers import llama_cpp
from huggingface_hub import snapshot_download
from materials import tokenizer_of
from model_checks import chat_prompt_ids
from product import Run, json_lines, trainyard, write_recipe
from safetensors.torch import load_file

pytestmark = pytest.mark.slow

MODELS = [
    "ibm-granite/granite-3.1-1b-a400m-instruct",
    "allenai/OLMo-2-0425-1B-Instruct",
    "ibm-granite/granite-3.3-2b-instruct",
    "HuggingFaceTB/SmolLM3-3B",
]
QUESTION = "A café's train has 12 wagons of 35 seats. How many seats is that?"
NEW_TOKENS = 12


def rows(count):
    if file := os.environ.get("TRAINYARD_TEST_ROWS"):
        return json_lines(Path(file).read_text())[:count]
    generator = random.Random(0)
    pairs = [(generator.randrange(100), generator.randrange(100)) for _ in range(count)]
    return [{"question": f"What is {a} plus {b}?", "answer": f"{a}+{b} = {a + b}\n#### {a + b}"} for a, b in pairs]


def generate(source, logits_file):
    """Returns the answer, with the logits of the prompt."""
    options = ["--device", "cpu", "--precision", "fp32", "--max-new-tokens", NEW_TOKENS, "--temperature", 0]
    answer = json.loads(trainyard("generate", source, QUESTION, *options, "--json", "--logits", logits_file))
    assert len(answer["ids"]) >= 5, "a short reply shows little"
    return answer | load_file(logits_file)


def assert_agrees(answer, model):
    """A reply is the greedy one if each of its tokens is the argmax of one uncached pass over all of it."""
    with torch.no_grad():
        logits = model(input_ids=torch.tensor([answer["prompt_ids"] + answer["ids"]])).logits[0]
    length = len(answer["prompt_ids"])
    print(f"The logits differ by {reference.difference(answer['logits'], logits[:length]):.1e}.")
    reference.assert_tensors_agree({"logits": answer["logits"]}, {"logits": logits[:length]})
    assert logits[length - 1 : -1].argmax(1).tolist() == answer["ids"]


def train(name, folder):
    held_out, training = rows(24)[:8], rows(24)[8:]
    settings = {
        "model.source": name,
        "model.lora.rank": 16,
        "data.train": materials.write_rows(folder / "train.jsonl", training),
        "data.validation": materials.write_rows(folder / "held-out.jsonl", held_out),
        "train.epochs": 1,
        "train.batch_size": 2,
        "eval.verdict": False,
        "parallel.device": "cpu",
        "output": folder / "run",
    }
    trainyard("train", write_recipe(folder / "recipe.yaml", settings))
    return Run(folder / "run", settings)


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("name", MODELS)
def test_a_published_model(name, tmp_path):
    reference.require_download(name)
    before = generate(name, tmp_path / "before.safetensors")
    run = train(name, tmp_path)
    losses = [row["loss"] for row in run.metrics("validation")]
    print(f"The held-out loss went from {losses[0]:.3f} to {losses[-1]:.3f}.")
    assert losses[-1] < 0.9 * losses[0]
    after = generate(run.folder, tmp_path / "after.safetensors")
    assert reference.difference(after["logits"], before["logits"]) > 0.01

    trainyard("export", run.folder, "--format", "peft", "--out", tmp_path / "adapter")
    folder = snapshot_download(name, allow_patterns=["*.json", "*.jinja", "*.safetensors"])
    tokenizer = tokenizer_of(folder)
    assert before["prompt_ids"] == chat_prompt_ids(tokenizer, QUESTION)
    assert before["text"] == tokenizer.decode(before["ids"])
    model = reference.load_model(folder)
    assert_agrees(before, model)
    assert_agrees(after, load_adapter(model, tmp_path / "adapter"))
    del model

    export(run.folder, tmp_path / "model.gguf")
    with llama_cpp(tmp_path / "model.gguf", "--threads", "2") as server:
        assert server.tokenize(QUESTION) == tokenizer(QUESTION)["input_ids"]
        reply = server.continue_greedily(after["prompt_ids"], NEW_TOKENS)
    (tmp_path / "model.gguf").unlink()
    assert reply["tokens"][: len(after["ids"])] == after["ids"]
