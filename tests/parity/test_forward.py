"""Token ids, logits and greedy decoding equal transformers'."""

import json

import pytest
import reference
import torch
from product import json_lines, trainyard
from safetensors.torch import load_file
from settings import LORA, MODELS
from transformers import AutoModelForCausalLM, AutoTokenizer

PROMPT = "the slow train leaves the yard at dawn with 12 wagons, and the café signal. " * 20


def check_generation(source, options, prompt_ids, model, tokenizer, folder, prompt=PROMPT):
    """Compares the prompt's logits and the greedy continuation."""
    file = folder / "logits.safetensors"
    fixed = ["--device", "cpu", "--max-new-tokens", 12, "--json", "--logits", file]
    answer = json.loads(trainyard("generate", source, prompt, *options, *fixed))
    assert answer["prompt_ids"] == prompt_ids

    ids = torch.tensor([prompt_ids])
    with torch.no_grad():
        reference.assert_tensors_agree(load_file(file), {"logits": model(input_ids=ids).logits[0]})
    # Trainyard never picks a spare row of the embedding, since it stands for no token.
    spare_rows = list(range(len(tokenizer), model.config.vocab_size)) or None
    continued = model.generate(
        input_ids=ids,
        attention_mask=torch.ones_like(ids),
        max_new_tokens=12,
        do_sample=False,
        suppress_tokens=spare_rows,
    )
    reply = [token for token in continued[0, len(prompt_ids) :].tolist() if token != tokenizer.eos_token_id]
    assert reply, "an empty reply shows nothing"
    assert answer["ids"] == reply
    assert answer["text"] == tokenizer.decode(reply)


def chat_prompt_ids(tokenizer, prompt=PROMPT):
    messages = [{"role": "user", "content": prompt}]
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=True)["input_ids"]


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
