"""Token ids, logits and greedy decoding equal transformers'."""

import pytest
import reference
import torch
from model_checks import PROMPT, chat_prompt_ids, check_generation
from product import json_lines, trainyard
from settings import LORA, MODELS
from transformers import AutoModelForCausalLM, AutoTokenizer


def test_ids_and_labels_equal_transformers(lab):
    recipe, run = lab.prepare("llama-tied", {})
    expected = reference.samples(run.settings)
    lengths = [len(sample["input_ids"]) for sample in expected]
    assert max(lengths) > 20 * min(lengths)

    assert json_lines(trainyard("preview", recipe, "--rows", len(expected), "--json")) == expected


@pytest.mark.parametrize("name", MODELS)
def test_logits_and_greedy_decoding_equal_transformers(lab, name, tmp_path):
    folder = lab.model(name)
    model, tokenizer = reference.load_model(folder), AutoTokenizer.from_pretrained(folder)
    check_generation(folder, ["--raw"], tokenizer(PROMPT)["input_ids"], model, tokenizer, tmp_path)


def test_a_run_answers_with_the_chosen_checkpoint(lab, tmp_path):
    run = lab.train("llama-tied", LORA)
    tokenizer = AutoTokenizer.from_pretrained(lab.model("llama-tied"))
    model = reference.model_for(run.settings, run.tensors(5))
    check_generation(run.folder, ["--from", "epoch:1"], chat_prompt_ids(tokenizer), model, tokenizer, tmp_path)


def test_a_run_answers_as_its_base_model_on_request(lab, tmp_path):
    run = lab.train("llama-tied", LORA)
    base = lab.model("llama-tied")
    model, tokenizer = reference.load_model(base), AutoTokenizer.from_pretrained(base)
    check_generation(run.folder, ["--base"], chat_prompt_ids(tokenizer), model, tokenizer, tmp_path)


@pytest.mark.parametrize(
    ("name", "is_chat"), [("HuggingFaceTB/SmolLM2-135M-Instruct", True), ("openai-community/gpt2", False)]
)
def test_real_models_equal_transformers(name, is_chat, tmp_path):
    folder = reference.require_download(name)
    prompt = "Why do freight trains sort their 120 wagons in a yard?"
    tokenizer = AutoTokenizer.from_pretrained(folder)
    ids = chat_prompt_ids(tokenizer, prompt) if is_chat else tokenizer(prompt)["input_ids"]
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    check_generation(name, [] if is_chat else ["--raw"], ids, model, tokenizer, tmp_path, prompt)
