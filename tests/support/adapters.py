"""LoRA adapters written by peft, and helpers that change or compare them."""

import shutil
import warnings

import materials
import reference
import torch
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from product import trainyard, trainyard_fails
from safetensors.torch import load_file, save_file


def write_adapter(lab, folder, name="llama-tied", base=None, **options):
    """Writes an adapter that looks trained: B is not zero, and modules_to_save have changed."""
    torch.manual_seed(1)
    config = LoraConfig(**{"task_type": "CAUSAL_LM", "r": 4, "lora_alpha": 6, "target_modules": ["v_proj"], **options})
    model = get_peft_model(base or reference.load_model(lab.model(name)), config)
    with torch.no_grad():
        for parameter in reference.trained_parameters(model).values():
            parameter.add_(torch.randn_like(parameter), alpha=0.1)
    model.save_pretrained(folder)
    return folder


def load_adapter(base, folder):
    """Loads the adapter with peft, which must want exactly the tensors that the file has."""
    with warnings.catch_warnings():
        warnings.filterwarnings(
            "error", ".*((missing|unexpected) adapter keys|no module was matched|no parameter was matched)"
        )
        model = PeftModel.from_pretrained(base, folder)
    wanted = get_peft_model_state_dict(model, save_embedding_layers=False)
    assert len(wanted) == len(load_file(folder / "adapter_model.safetensors"))
    return model


def check_exports(run, step, folder, settings=None):
    """Compares the merged export and the adapter with peft at the run's last checkpoint. Returns the adapter's
    notices."""
    settings = settings or run.settings
    expected = logits(reference.model_for(settings, run.tensors(step)))
    trainyard("export", run.folder, "--format", "hf", "--out", folder / "hf")
    reference.assert_tensors_agree(logits(reference.load_model(folder / "hf")), expected)
    notices = trainyard_fails(0, "export", run.folder, "--format", "peft", "--out", folder / "peft").stderr
    adapted = load_adapter(reference.load_model(settings["model.source"]), folder / "peft")
    reference.assert_tensors_agree(logits(adapted), expected)
    return notices


def rewrite_weights(folder, change, as_bin=False):
    file = folder / "adapter_model.safetensors"
    weights = change({name: tensor.clone() for name, tensor in load_file(file).items()})
    file.unlink()
    if as_bin:
        torch.save(weights, folder / "adapter_model.bin")
    else:
        save_file(weights, file)


def refusal(lab, changes, name="llama-tied"):
    return trainyard_fails(2, "check", lab.prepare(name, changes)[0]).stderr


def logits(model):
    with torch.no_grad():
        return {"logits": model(input_ids=torch.arange(3, 250, 7)[None]).logits}


CHAT = [{"role": "user", "content": "dawn"}, {"role": "assistant", "content": "yard"}]


def files_of(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def change_weights(source, folder, change):
    file = shutil.copytree(source, folder) / "model.safetensors"
    weights = {name: each.clone() for name, each in load_file(file).items()}
    change(weights)
    save_file(weights, file, metadata={"format": "pt"})
    return folder


ROWS = 340
GROWN = {
    "trained": ("llama-biased", ROWS, {"modules_to_save": ["embed_tokens", "lm_head"]}),
    "adapted": ("llama-tied", ROWS, {"target_modules": ["v_proj", "embed_tokens", "lm_head"]}),
    "frozen": ("llama-tied", ROWS, {}),
    "shrunk": ("llama-biased", 325, {"modules_to_save": ["lm_head"]}),
}


def resized_base(lab, name, rows):
    model = reference.load_model(lab.model(name))
    model.resize_token_embeddings(rows, mean_resizing=False)
    return model


def write_resized_adapter(lab, folder, name, rows, options):
    """Its tokenizer has a token for each row, and the returned settings' data uses the last."""
    torch.manual_seed(2)
    config = LoraConfig(**{"task_type": "CAUSAL_LM", "r": 4, "target_modules": ["v_proj"], **options})
    model = get_peft_model(resized_base(lab, name, rows), config)
    with torch.no_grad():
        for parameter in reference.trained_parameters(model).values():
            parameter.add_(torch.randn_like(parameter), alpha=0.1)
    model.save_pretrained(folder)
    tokenizer = materials.make_tokenizer()
    tokenizer.add_tokens([f"<{row}>" for row in range(len(tokenizer), rows)])
    tokenizer.save_pretrained(folder)
    chats = [{"messages": [{**turn, "content": f"<{rows - 1}> {turn['content']}"} for turn in CHAT]}] * 5
    data = materials.write_rows(folder.parent / "rows.jsonl", chats)
    return {"model.lora.adapter": folder, "data.train": data, "data.validation": data, "schedule.warmup_steps": 0}
