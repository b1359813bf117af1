"""Changes to the lab's default recipe that several test files use."""

MODELS = ["llama-tied", "llama-biased", "gpt2"]
LORA = {"model.lora.rank": 3, "model.lora.alpha": 7}
DROPOUT = {"model.dropout": 0.2, "model.lora.dropout": 0.3, **LORA}
RECOMPUTE = {"train.recompute": True}
BF16 = {"train.precision": "bf16"}
FP16 = {"train.precision": "fp16"}
ON_GPUS = {"parallel.device": "cuda", "parallel.ranks": "auto"}
NO_VALIDATION = {"data.validation": []}
# The schedule is constant, so that the steps do not depend on the run's length.
ENDLESS = {"train.epochs": 100_000, "schedule.type": "constant", "checkpoint.every_steps": 0, **NO_VALIDATION}
PLACEMENTS = ["device", "cpu", "auto", "const"]


def layout(ranks, zero, micro_batch_size="auto"):
    return {"parallel.ranks": ranks, "parallel.zero": zero, "train.micro_batch_size": micro_batch_size}


def pipeline(stages, replicas=1, zero=1, micro_batch_size=1):
    return {**layout(stages * replicas, zero, micro_batch_size), "parallel.pipeline": stages}


def placed(placement):
    return {"parallel.placement": placement}


def loss_scale(**settings):
    return {**FP16, **{f"train.loss_scale.{name}": value for name, value in settings.items()}}
