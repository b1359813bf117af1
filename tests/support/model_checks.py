"""Compares a model's gradients, logits and greedy decoding with transformers."""

import json
import shutil

import materials
import reference
import torch
from product import trainyard
from safetensors.torch import load_file
from settings import NO_VALIDATION

TWO_STEPS = {
    "train.max_steps": 2,
    "train.clip_norm": 0,
    "optimizer.betas": [0.0, 0.999],
    "schedule.type": "constant",
    "schedule.warmup_steps": 0,
}


def check_gradients(run, tolerance=reference.TOLERANCE):
    model = reference.model_for(run.settings, run.tensors(1))
    expected = reference.gradients(model, reference.batches(run.settings)[1])
    reference.assert_tensors_agree(run.tensors(2, "exp_avg"), expected, tolerance)


PROMPT = "the slow train leaves the yard at dawn with 12 wagons, and the café signal. " * 20


def check_generation(source, options, prompt_ids, model, tokenizer, folder, prompt=PROMPT):
    """Compares the prompt's logits and the greedy continuation."""
    file = folder / "logits.safetensors"
    fixed = ["--device", "cpu", "--precision", "fp32", "--max-new-tokens", 12, "--json", "--logits", file]
    answer = json.loads(trainyard("generate", source, prompt, *options, *fixed))
    assert answer["prompt_ids"] == prompt_ids

    ids = torch.tensor([prompt_ids])
    with torch.no_grad():
        reference.assert_tensors_agree(load_file(file), {"logits": model(input_ids=ids).logits[0]})
    # Trainyard never samples a padding row of the embedding, since it has no token.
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


def assert_logits_agree(folder, model, tmp_path):
    file = tmp_path / "logits.safetensors"
    options = ["--raw", "--device", "cpu", "--precision", "fp32", "--max-new-tokens", 1, "--json", "--logits", file]
    ids = json.loads(trainyard("generate", folder, PROMPT, *options))["prompt_ids"]
    with torch.no_grad():
        reference.assert_tensors_agree(load_file(file), {"logits": model(input_ids=torch.tensor([ids])).logits[0]})


def chat_prompt_ids(tokenizer, prompt=PROMPT):
    messages = [{"role": "user", "content": prompt}]
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=True)["input_ids"]


def on_token_rows(lab):
    """Five samples in one micro-batch, both shorter and longer than every sliding window and attention band."""
    rows = materials.token_rows([3, 70, 5, 41, 20, 6, 300, 19, 40, 65], seed=3)
    file = materials.write_rows(lab.folder / "windows.jsonl", rows)
    return {**TWO_STEPS, **NO_VALIDATION, "data.train": file, "train.micro_batch_size": 5}


def with_config(folder, copy, without=(), **changes):
    shutil.copytree(folder, copy)
    config = json.loads((folder / "config.json").read_text())
    kept = {field: value for field, value in config.items() if field not in without}
    (copy / "config.json").write_text(json.dumps({**kept, **changes}))
    return copy
