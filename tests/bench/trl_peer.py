"""One timed run of TRL's DPO or GRPO trainer: trl_peer.py RECIPE [OPTION...].

The options are --by-sample, --precompute, --autocast, --bf16-weights, --compile, --continuous and
--static-cache. It reads the recipe that Trainyard trains, and leaves OUTPUT/metrics.jsonl with the same fields.
"""

import json
import re
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "support"))
import apart

apart.enable_trl()

# ruff: noqa: E402
import torch
from datasets import Dataset
from peer import Stopwatch, compile_layers, load_model
from peft import PeftModel
from transformers import AutoTokenizer
from trl import DPOConfig, DPOTrainer, GRPOConfig, GRPOTrainer


class TrlStopwatch(Stopwatch):
    def on_step_end(self, args, state, control, **_):
        super().on_step_end(args, state, control)
        # A few new shapes may still come, and they must not fail.
        torch.compiler.set_stance("default")


class TimedDpoTrainer(DPOTrainer):
    """Times the reference's passes that run before training, since they belong to the steps."""

    def __init__(self, **options):
        self.reference_seconds = []
        super().__init__(**options)

    def compute_ref_log_probs(self, *arguments, **options):
        start = time.perf_counter()
        result = super().compute_ref_log_probs(*arguments, **options)
        self.reference_seconds.append(time.perf_counter() - start)
        return result


def common_settings(recipe, options, sequences):
    passes = recipe["train"]["batch_size"] if "--by-sample" in options else 1
    return {
        "output_dir": recipe["output"],
        "use_cpu": True,
        "bf16": "--autocast" in options,
        "gradient_checkpointing": False,
        "num_train_epochs": 1,
        "per_device_train_batch_size": sequences // passes,
        "gradient_accumulation_steps": passes,
        "max_grad_norm": recipe["train"]["clip_norm"],
        "optim": "adamw_torch_fused",
        "learning_rate": recipe["optimizer"]["lr"],
        "lr_scheduler_type": "constant",
        "logging_steps": 1,
        "save_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }


def dpo_trainer(recipe, options, **shared):
    settings = DPOConfig(
        **common_settings(recipe, options, recipe["train"]["batch_size"]),
        train_sampling_strategy="sequential",
        max_length=None,
        precompute_ref_log_probs="--precompute" in options,
    )
    return TimedDpoTrainer(args=settings, **shared)


def grpo_trainer(recipe, options, **shared):
    objective = recipe["objective"]
    pattern = re.compile(objective["rewards"][0].removeprefix("regex:"))
    settings = GRPOConfig(
        **common_settings(recipe, options, recipe["train"]["batch_size"] * objective["group_size"]),
        shuffle_dataset=False,
        num_generations=objective["group_size"],
        max_completion_length=objective["max_new_tokens"],
        use_transformers_continuous_batching="--continuous" in options,
        cache_implementation="static" if "--static-cache" in options else None,
    )

    def matches(completions, **_):
        return [float(bool(pattern.search(one[-1]["content"]))) for one in completions]

    return GRPOTrainer(args=settings, reward_funcs=[matches], **shared)


def main(recipe_file, *options):
    recipe = json.loads(Path(recipe_file).read_text())
    source = recipe["model"]["source"]
    model = load_model(source, torch.bfloat16 if "--bf16-weights" in options else torch.float32)
    model.config.use_cache = recipe["task"] == "grpo"
    if "--compile" in options:
        compile_layers(model)
    if lora := recipe["model"].get("lora"):
        model = PeftModel.from_pretrained(model, lora["adapter"], is_trainable=True)
    rows = Dataset.from_list([json.loads(line) for line in Path(recipe["data"]["train"]).read_text().splitlines()])
    stopwatch = TrlStopwatch()
    make = dpo_trainer if recipe["task"] == "dpo" else grpo_trainer
    tokenizer = AutoTokenizer.from_pretrained(source)
    trainer = make(recipe, options, model=model, train_dataset=rows, processing_class=tokenizer, callbacks=[stopwatch])
    trainer.train()

    logs = [entry for entry in trainer.state.log_history if "loss" in entry]
    ahead, passes = getattr(trainer, "reference_seconds", []), trainer.args.gradient_accumulation_steps
    with Path(recipe["output"], "metrics.jsonl").open("w") as file:
        before = 0
        for step, (row, log) in enumerate(zip(stopwatch.rows, logs, strict=True)):
            row["seconds"] += sum(ahead[step * passes : (step + 1) * passes])
            row["completion_length"] = log.get("completions/mean_length")
            row["tied_groups"] = log.get("frac_reward_zero_std")
            print(json.dumps({**row, "loss": log["loss"], "tokens": log["num_tokens"] - before}), file=file)
            before = log["num_tokens"]


if __name__ == "__main__":
    main(*sys.argv[1:])
