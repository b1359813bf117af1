"""One timed run of the transformers Trainer: peer.py RECIPE MODE [--save] [--compile] [--autocast] [--bf16-weights].

MODE is padded, padding-free or by-sample. --experts=NAME chooses how a mixture of experts is computed.

It reads the recipe that Trainyard trains, and leaves OUTPUT/metrics.jsonl with the same fields.
"""

import json
import re
import sys
import time
from pathlib import Path

import torch
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DataCollatorForSeq2Seq,
    DataCollatorWithFlattening,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)


def peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


class Stopwatch(TrainerCallback):
    """Times each step from the end of the previous one, so that fetching and collating its batch are included."""

    def __init__(self):
        self.rows = []
        self.last = self.started = None

    def on_train_begin(self, args, state, control, **_):
        self.last, self.started = time.perf_counter(), time.time()

    def on_step_end(self, args, state, control, **_):
        seconds = time.perf_counter() - self.last
        self.rows.append({"split": "train", "seconds": seconds, "peak_bytes": peak_bytes()})
        if "--compile" in sys.argv:
            torch.compiler.set_stance("fail_on_recompile")
        self.last = time.perf_counter()

    def on_save(self, args, state, control, **_):
        self.rows[-1]["held_seconds"] = time.perf_counter() - self.last
        self.last = time.perf_counter()


def load_model(source, dtype=torch.float32, experts=None):
    model = AutoModelForCausalLM.from_pretrained(
        source, dtype=dtype, attn_implementation="sdpa", experts_implementation=experts
    )
    # With a KV cache, transformers ignores the boundaries between packed samples.
    model.config.use_cache = False
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    return model


def compile_layers(model):
    """Compiles each layer with dynamic shapes, so that no timed step triggers a compilation."""
    for layer in model.model.layers:
        layer.compile(dynamic=True)
    model.loss_function = torch.compile(model.loss_function, dynamic=True)


def make_collator(mode, source):
    if mode == "padding-free":
        return DataCollatorWithFlattening()
    tokenizer = AutoTokenizer.from_pretrained(source, padding_side="right")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return DataCollatorForSeq2Seq(tokenizer)


def make_arguments(recipe, mode, options):
    passes = recipe["train"]["batch_size"] if mode == "by-sample" else 1
    return TrainingArguments(
        output_dir=recipe["output"],
        use_cpu=True,
        bf16="--autocast" in options,
        num_train_epochs=recipe["train"]["epochs"],
        per_device_train_batch_size=recipe["train"]["batch_size"] // passes,
        gradient_accumulation_steps=passes,
        max_grad_norm=recipe["train"]["clip_norm"],
        train_sampling_strategy="sequential",
        optim="adamw_torch_fused",
        learning_rate=recipe["optimizer"]["lr"],
        weight_decay=recipe["optimizer"]["weight_decay"],
        lr_scheduler_type=recipe["schedule"]["type"],
        logging_steps=1,
        save_strategy="steps" if "--save" in options else "no",
        save_steps=1,
        save_total_limit=1,
        report_to="none",
        disable_tqdm=True,
    )


def main(recipe_file, mode, *options):
    recipe = json.loads(Path(recipe_file).read_text())
    source, batch_size = recipe["model"]["source"], recipe["train"]["batch_size"]
    samples = [json.loads(line) for line in Path(recipe["data"]["train"]).read_text().splitlines()]
    stopwatch = Stopwatch()
    experts = next((option.removeprefix("--experts=") for option in options if option.startswith("--experts=")), None)
    model = load_model(source, torch.bfloat16 if "--bf16-weights" in options else torch.float32, experts)
    if "--compile" in options:
        compile_layers(model)
    if lora := recipe["model"].get("lora"):
        from peft import PeftModel  # Imported late: it would slow the start of other runs.

        model = PeftModel.from_pretrained(model, lora["adapter"], is_trainable=True)
    trainer = Trainer(
        model=model,
        args=make_arguments(recipe, mode, options),
        train_dataset=samples,
        data_collator=make_collator(mode, source),
        callbacks=[stopwatch],
    )
    trainer.train()

    Path(recipe["output"], "events.jsonl").write_text(json.dumps({"event": "started", "time": stopwatch.started}))
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    with Path(recipe["output"], "metrics.jsonl").open("w") as file:
        for index, (row, loss) in enumerate(zip(stopwatch.rows, losses, strict=True)):
            batch = samples[index * batch_size : (index + 1) * batch_size]
            tokens = sum(len(sample["input_ids"]) for sample in batch)
            print(json.dumps({**row, "loss": loss, "tokens": tokens}), file=file)


if __name__ == "__main__":
    main(*sys.argv[1:])
