"""The reference implementation of a recipe, in transformers, peft and torch.optim. No number here comes from
Trainyard."""

from bisect import bisect_right
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from huggingface_hub import snapshot_download
from peft import LoraConfig, PeftModel, get_peft_model
from peft.tuners.lora.layer import ParamWrapper
from product import json_lines
from torch.nn.utils.rnn import pad_sequence
from torch.optim.lr_scheduler import LambdaLR
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, get_scheduler

TOLERANCE = 1e-4
NO_LOSS = -100
# Other families run a sample at a time with eager attention and experts: SDPA drops Gemma 2's cap, grouped matmuls need
# aligned sizes, and longrope depends on the longest sample in a batch.
BATCHED_TYPES = {"gpt2", "llama", "mistral", "qwen2", "qwen3"}
# Gemma 4's buffer. It is in the checkpoints of a full fine-tune, and never changes.
CONSTANT = "layer_scalar"

# ChatML with {% generation %} blocks around the supervised text.
MARKED_TEMPLATE = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' }}"
    "{% if m.role == 'assistant' %}{% generation %}{{ m.content + '<|im_end|>' }}{% endgeneration %}"
    "{% else %}{{ m.content + '<|im_end|>' }}{% endif %}{{ '\n' }}{% endfor %}"
)


def chat_sample(tokenizer, messages):
    ids = tokenizer.apply_chat_template(messages, return_dict=True)["input_ids"]
    marked = tokenizer.apply_chat_template(
        messages, chat_template=MARKED_TEMPLATE, return_dict=True, return_assistant_tokens_mask=True
    )
    assert marked["input_ids"] == ids
    labels = [token if mask else NO_LOSS for token, mask in zip(ids, marked["assistant_masks"], strict=True)]
    return {"input_ids": ids, "labels": labels}


def samples(settings, split="train", tokenizer_folder=None):
    rows = json_lines(Path(settings[f"data.{split}"]).read_text())
    if "input_ids" in rows[0]:
        return [{"labels": row["input_ids"], **row} for row in rows]
    tokenizer = AutoTokenizer.from_pretrained(tokenizer_folder or settings["model.source"])
    if settings["task"] == "sft":
        return [chat_sample(tokenizer, row["messages"]) for row in rows]
    stream = [token for row in rows for token in [*tokenizer(row["text"])["input_ids"], tokenizer.eos_token_id]]
    windows = split_every(stream, settings["data.max_length"])
    return [{"input_ids": window, "labels": window} for window in windows if len(window) > 1]


def split_every(items, size):
    return [items[first : first + size] for first in range(0, len(items), size)]


def batches(settings):
    """The samples of each step, in file order."""
    steps = split_every(samples(settings), settings["train.batch_size"]) * settings["train.epochs"]
    return steps[: settings["train.max_steps"] or None]


def require_download(name):
    """Returns the model's folder, or skips the test if it cannot be downloaded."""
    try:
        wanted = ["*config.json", "tokenizer.json", "model.safetensors"]
        return snapshot_download(name, allow_patterns=wanted, ignore_patterns="onnx/*")
    except Exception as error:
        pytest.skip(f"{name} could not be downloaded: {error}")


def load_model(source, auto_class=AutoModelForCausalLM):
    """Loads the model in eval mode, which only turns dropout off. Every tensor in the files must be used."""
    is_batched = AutoConfig.from_pretrained(source).model_type in BATCHED_TYPES
    eager = {} if is_batched else {"attn_implementation": "eager", "experts_implementation": "eager"}
    model, report = auto_class.from_pretrained(source, dtype=torch.float32, output_loading_info=True, **eager)
    assert not any(report.values()), report
    return model.eval()


def lora_targets(model, targets, train_modules):
    """Returns model.lora.targets as LoraConfig's arguments. On a mixture of experts, peft's own reading of them depends
    on the family, and may include the router."""
    experts = [name for name, each in model.named_parameters() if ".experts." in name and each.ndim == 3]
    if not experts:
        return {"target_modules": "all-linear" if targets == ["all-linear"] else targets}
    targets = [targets] if isinstance(targets, str) else targets

    # peft keeps target_modules out of modules_to_save, but not target_parameters.
    experts = [name for name in experts if not any(f".{module}." in f".{name}" for module in train_modules)]

    def is_target(name, *aliases):
        is_linear = not name.endswith(("embed_tokens", "lm_head"))
        return ("all-linear" in targets and is_linear) or any(
            f".{each}".endswith(f".{target}") for each in (name, *aliases) for target in targets
        )

    kinds = (torch.nn.Linear, torch.nn.Embedding)
    modules = [name for name, each in model.named_modules() if isinstance(each, kinds) and ".router." not in name]
    return {
        "target_modules": [name for name in modules if is_target(name)],
        "target_parameters": [
            name for name in experts if is_target(name, name.rpartition(".")[0], name.replace("gate_up", "up"))
        ],
    }


def outermost(model, modules):
    """Returns the full names of these modules, without those inside another, which peft would wrap twice."""
    found = [name for name, _ in model.named_modules() if any(f".{name}".endswith(f".{each}") for each in modules)]
    return [name for name in found if not any(name.startswith(f"{other}.") for other in found)]


def model_for(settings, weights=None):
    """The recipe's model, with its trained parameters set to the flat `weights` if they are given."""
    model = load_model(settings["model.source"])
    if "model.lora.adapter" in settings:
        model = PeftModel.from_pretrained(model, settings["model.lora.adapter"], is_trainable=True).eval()
    elif "model.lora.rank" in settings:
        train_modules = settings.get("model.lora.train_modules")
        config = LoraConfig(
            r=settings["model.lora.rank"],
            lora_alpha=settings["model.lora.alpha"],
            **lora_targets(model, settings.get("model.lora.targets", "all-linear"), train_modules or []),
            use_rslora=settings.get("model.lora.rslora", False),
            use_dora=settings.get("model.lora.dora", False),
            modules_to_save=train_modules and outermost(model, train_modules),
            fan_in_fan_out=model.config.model_type == "gpt2",
        )
        model = get_peft_model(model, config).eval()
    if weights:
        assert weights.keys() == trained_parameters(model).keys(), weights.keys() ^ trained_parameters(model).keys()
        with torch.no_grad():
            for name, parameter in trained_parameters(model).items():
                parameter.copy_(weights[name].view_as(parameter))
    return model


def trained_parameters(model, part=lambda parameter: parameter):
    """Returns `part` of each trained tensor, under its name and in its layout in Trainyard's checkpoints."""
    has_lora = hasattr(model, "peft_config")
    tensors = {name: part(each) for name, each in model.named_parameters() if each.requires_grad}
    for name, buffer in model.named_buffers():
        if name.endswith(CONSTANT) and (not has_lora or ".modules_to_save." in name):
            tensors[name] = part(buffer)
    for name, module in model.named_modules():
        if isinstance(module, ParamWrapper) and f"{name}.lora_A.default.weight" in tensors:
            a, b = (tensors.pop(f"{name}.lora_{factor}.default.weight") for factor in "AB")
            parameter = f"{name.removesuffix('.base_layer')}.{module.parameter_name}"
            tensors[f"{parameter}.lora_A.weight"] = a.unflatten(0, (module.num_experts, -1))
            tensors[f"{parameter}.lora_B.weight"] = b.unflatten(1, (-1, module.num_experts)).permute(2, 0, 1)

    def own_name(name):
        name = name.removeprefix("base_model.model.").replace(".modules_to_save", "").replace(".default", "")
        return name.replace("lora_magnitude_vector.weight", "lora_magnitude_vector")

    return {own_name(name): tensor for name, tensor in tensors.items()}


@dataclass(frozen=True)
class Score:
    loss: torch.Tensor
    # Rounding may break a near tie either way, so accuracy is a range. It is almost always a single value.
    least_accuracy: float
    most_accuracy: float
    samples: int
    tokens: int


def score(model, batch):
    """Padded forward passes, with transformers' own loss."""

    def padded(rows, filler):
        return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=filler)

    loss, leads = 0, []
    count = sum(label != NO_LOSS for sample in batch for label in sample["labels"][1:])
    for part in split_every(batch, len(batch) if model.config.model_type in BATCHED_TYPES else 1):
        ids = padded([sample["input_ids"] for sample in part], 0)
        labels = padded([sample["labels"] for sample in part], NO_LOSS)
        mask = padded([[1] * len(sample["input_ids"]) for sample in part], 0)
        output = model(input_ids=ids, attention_mask=mask, labels=labels, use_cache=False)

        supervised = labels[:, 1:] != NO_LOSS
        if supervised.any():
            loss = loss + output.loss * (int(supervised.sum()) / count)
        logits, targets = output.logits.detach()[:, :-1][supervised], labels[:, 1:][supervised, None]
        leads.append(logits.gather(1, targets)[:, 0] - logits.scatter(1, targets, -torch.inf).amax(1))
    least, most = ((torch.cat(leads) > margin).double().mean().item() for margin in (TOLERANCE, -TOLERANCE))
    return Score(loss, least, most, len(batch), sum(len(sample["input_ids"]) for sample in batch))


def gradients(model, batch):
    score(model, batch).loss.backward()
    return trained_parameters(model, lambda each: each.grad if each.requires_grad else torch.zeros_like(each))


def make_optimizer(model, settings):
    decays = {p: p.ndim > 1 and not name.endswith("bias") for name, p in model.named_parameters() if p.requires_grad}
    groups = [
        {"params": [p for p in decays if decays[p]], "weight_decay": settings["optimizer.weight_decay"]},
        {"params": [p for p in decays if not decays[p]], "weight_decay": 0.0},
    ]
    if settings["optimizer.type"] == "sgd":
        return torch.optim.SGD(groups, lr=settings["optimizer.lr"], momentum=settings.get("optimizer.momentum", 0))
    adam = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[settings["optimizer.type"]]
    return adam(groups, lr=settings["optimizer.lr"], betas=settings["optimizer.betas"], eps=settings["optimizer.eps"])


def make_schedule(optimizer, settings, steps):
    if settings["schedule.type"] == "piecewise":
        boundaries, values = settings["schedule.boundaries"], settings["schedule.values"]
        return LambdaLR(optimizer, lambda done: values[bisect_right(boundaries, done)] / settings["optimizer.lr"])
    name = settings["schedule.type"].replace("constant", "constant_with_warmup")
    return get_scheduler(name, optimizer, settings["schedule.warmup_steps"], steps)


@dataclass(frozen=True)
class Step:
    score: Score
    grad_norm: float
    lr: float


def train(model, settings, skipped=()):
    """Trains `model` in place, yielding after each update. Steps in `skipped` consume samples but do not update."""
    steps = batches(settings)
    optimizer = make_optimizer(model, settings)
    schedule = make_schedule(optimizer, settings, len(steps))
    for number, batch in enumerate(steps, start=1):
        if number in skipped:
            continue
        optimizer.zero_grad()
        result = score(model, batch)
        result.loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), settings["train.clip_norm"] or torch.inf)
        rate = schedule.get_last_lr()[0]
        optimizer.step()
        schedule.step()
        yield Step(result, norm.item(), rate)


def difference(actual, expected):
    """Returns the max absolute difference, relative to the expected tensor's max absolute value."""
    assert actual.numel() == expected.numel()
    return ((actual.flatten() - expected.flatten()).abs().max() / expected.abs().max()).item()


def without_constants(actual, expected):
    """Returns the rest of `expected`. The constants and their zero gradients must be exactly equal."""
    assert actual.keys() == expected.keys(), actual.keys() ^ expected.keys()
    for name, each in expected.items():
        assert not name.endswith(CONSTANT) or torch.equal(actual[name].flatten(), each.flatten()), name
    return {name: each for name, each in expected.items() if not name.endswith(CONSTANT)}


def assert_tensors_agree(actual, expected, tolerance=TOLERANCE):
    """Also fails if the expected tensor is all zeros, since matching it would prove nothing."""
    differences = {name: difference(actual[name], each) for name, each in without_constants(actual, expected).items()}
    too_far = {name: value for name, value in differences.items() if not value <= tolerance}
    assert not too_far, "\n".join(f"{name}: {value:.2e}" for name, value in too_far.items())


def update_errors(actual, expected, start):
    """Returns each tensor's distance from the expected weights, divided by the norm of the expected update.

    Weights that never changed score 1, however small the update.
    """
    return {
        name: ((actual[name].flatten() - end.flatten()).norm() / (end.flatten() - start[name].flatten()).norm()).item()
        for name, end in without_constants(actual, expected).items()
    }


def assert_updates_agree(actual, expected, start, tolerance):
    too_far = {name: error for name, error in update_errors(actual, expected, start).items() if not error <= tolerance}
    assert not too_far, "\n".join(f"{name}: {error:.2e}" for name, error in too_far.items())


def assert_row_agrees(row, expected):
    assert (row["samples"], row["tokens"]) == (expected.samples, expected.tokens), row
    assert row["loss"] == pytest.approx(expected.loss.item(), abs=TOLERANCE), row
    assert expected.least_accuracy - 1e-6 <= row["accuracy"] <= expected.most_accuracy + 1e-6, row


def assert_run_agrees(run):
    """Compares every metrics row and the final weights with `train`, and returns its steps."""
    # LoRA's A is random. The first warmup step has learning rate 0, so the first checkpoint has the initial weights.
    model = model_for(run.settings, run.tensors(1) if "model.lora.rank" in run.settings else None)
    validation_samples = samples(run.settings, "validation")
    validation_rows = {row["step"]: row for row in run.metrics("validation")}
    with torch.no_grad():
        assert_row_agrees(validation_rows[0], score(model, validation_samples))
    steps = []
    for row, step in zip(run.metrics(), train(model, run.settings), strict=True):
        steps.append(step)
        assert row["step"] == len(steps)
        assert_row_agrees(row, step.score)
        assert row["grad_norm"] == pytest.approx(step.grad_norm, rel=TOLERANCE), row
        assert row["lr"] == pytest.approx(step.lr, rel=1e-9), row
        if row["step"] in validation_rows:
            with torch.no_grad():
                assert_row_agrees(validation_rows[row["step"]], score(model, validation_samples))
    assert len(steps) in validation_rows
    assert_tensors_agree(run.tensors(len(steps)), trained_parameters(model))
    return steps
