"""Changes to the lab's default recipe that several test files use."""

MODELS = ["llama-tied", "llama-biased", "gpt2"]
LORA = {"model.lora.rank": 3, "model.lora.alpha": 7}
DROPOUT = {"model.dropout": 0.2, "model.lora.dropout": 0.3, **LORA}
RECOMPUTE = {"train.recompute": True}
BF16 = {"train.precision": "bf16"}


def layout(ranks, zero, micro_batch_size="auto"):
    return {"parallel.ranks": ranks, "parallel.zero": zero, "train.micro_batch_size": micro_batch_size}
