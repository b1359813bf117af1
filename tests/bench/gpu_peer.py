"""The GPU bundle's peer: transformers under torch.compile, in 16 bits on one GPU. It prints its steps as JSON."""

import argparse
import gc
import json
import sys
import time
from pathlib import Path

CANNOT_RUN = 3
try:
    import torch
    import transformers
    from tokenizers import Tokenizer, models
except ImportError as error:
    print(error)
    sys.exit(CANNOT_RUN)

SIZES = ("vocab_size", "num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads")
SIZES += ("num_key_value_heads", "head_dim", "tie_word_embeddings")
SHAPES = {
    "tiny-heads-64": ("llama", 320, 2, 64, 176, 4, 2, 64, True),
    "qwen2.5-0.5b": ("qwen2", 151936, 24, 896, 4864, 14, 2, 64, True),
    "qwen2.5-7b": ("qwen2", 152064, 28, 3584, 18944, 28, 4, 128, False),
    "qwen3-0.6b": ("qwen3", 151936, 28, 1024, 3072, 16, 8, 128, True),
    "qwen3-8b": ("qwen3", 151936, 36, 4096, 12288, 32, 8, 128, False),
}


class CannotRunError(Exception):
    pass


def write_model(folder, shape):
    torch.manual_seed(0)
    family, *sizes = SHAPES[shape]
    config = transformers.AutoConfig.for_model(family, **dict(zip(SIZES, sizes, strict=True)))
    with torch.device("cuda"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder)
    tokenizer = Tokenizer(models.BPE({"<end>": 0}, []))
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<end>").save_pretrained(folder)


def load_model(arguments):
    # When compiled, "sdpa" builds a mask, which rules out flash attention. Registered under another name, it gets no
    # mask.
    transformers.AttentionInterface.register("unmasked", transformers.AttentionInterface()["sdpa"])
    # Hub kernels need a network, and torch.compile fuses the same operations.
    options = {"dtype": torch.bfloat16, "attn_implementation": "unmasked", "use_kernels": False}
    model = transformers.AutoModelForCausalLM.from_pretrained(arguments.folder / "model", **options).cuda()
    if arguments.lora:
        import peft

        config = peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear")
        model = peft.get_peft_model(model, config, autocast_adapter_dtype=False)
    return model.train()


def train(arguments, micro_batch):
    """bf16 weights and gradients with fp32 master weights, as in DeepSpeed. This is faster than autocast."""
    model = load_model(arguments)
    loss_of = torch.compile(
        lambda ids: model(input_ids=ids, labels=ids, use_cache=False).loss, backend=arguments.compiler
    )
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    # If master weights do not fit, update in bf16, which is less accurate but no slower.
    has_masters = 20 * sum(weight.numel() for weight in weights) < torch.cuda.mem_get_info()[1] / 2
    masters = [weight.detach().float() for weight in weights] if has_masters else weights
    optimizer = torch.optim.AdamW(masters, lr=1e-4, weight_decay=0, fused=True)
    all_ids = torch.tensor([json.loads(line)["input_ids"] for line in (arguments.folder / "rows.jsonl").open()])
    rows = []
    for batch in all_ids.split(arguments.batch_size)[: arguments.steps]:
        start = time.perf_counter()
        total = 0
        for ids in batch.cuda().split(micro_batch):
            loss = loss_of(ids) * (len(ids) / len(batch))
            loss.backward()
            total += loss.detach()
        for master, weight in zip(masters, weights, strict=True) if has_masters else ():
            master.grad, weight.grad = weight.grad.float(), None
        torch.nn.utils.clip_grad_norm_(masters, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        if has_masters:
            with torch.no_grad():
                torch._foreach_copy_(weights, masters)
        row = {"loss": total.item(), "tokens": batch.numel(), "peak_bytes": torch.cuda.max_memory_allocated()}
        rows.append({**row, "seconds": time.perf_counter() - start})
    return {"rows": rows, "micro_batch": micro_batch, "has_masters": has_masters}


def train_with_most_that_fit(arguments):
    micro_batch = arguments.micro_batch or min(32, arguments.batch_size)
    while micro_batch > 0:
        try:
            return train(arguments, micro_batch)
        except torch.OutOfMemoryError:
            micro_batch //= 2
        torch.compiler.reset()
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    raise CannotRunError("not even one row fits")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder for rows.jsonl and the model")
    parser.add_argument("--write", choices=SHAPES, help="only write a model of this shape, with seeded weights")
    for name in ("--batch-size", "--steps", "--micro-batch"):
        parser.add_argument(name, type=int)
    parser.add_argument("--lora", action="store_true")
    parser.add_argument("--compiler", default="inductor")
    arguments = parser.parse_args()
    transformers.logging.disable_progress_bar()
    try:
        if not torch.cuda.is_bf16_supported(including_emulation=False):
            raise CannotRunError("this GPU has no bf16")
        if arguments.write:
            write_model(arguments.folder / "model", arguments.write)
        else:
            print(json.dumps(train_with_most_that_fit(arguments)))
    except (CannotRunError, ModuleNotFoundError, torch.OutOfMemoryError) as error:
        print(error)
        sys.exit(CANNOT_RUN)


if __name__ == "__main__":
    main()
