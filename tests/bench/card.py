"""Times pre-training in bf16 on one GPU, beside transformers under torch.compile, and measures QLoRA's memory.

Run it from the GPU bundle.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, models

BUNDLE = Path(__file__).resolve().parent
LENGTH = 1024
VOCABULARY = 151936
RATE = 1e-4
# Qwen2.5's, with the peer's samples a pass: the most, in powers of two, that fit in 80 GB.
SHAPES = {
    "0.5B": ({"hidden_size": 896, "intermediate_size": 4864, "num_hidden_layers": 24, "num_attention_heads": 14}, 32),
    "1.5B": ({"hidden_size": 1536, "intermediate_size": 8960, "num_hidden_layers": 28, "num_attention_heads": 12}, 16),
}


def write_inputs(folder, shape, samples):
    """Seeded weights, and ids that follow Zipf's law, so that the loss has somewhere to fall."""
    torch.manual_seed(0)
    config = transformers.Qwen2Config(vocab_size=VOCABULARY, num_key_value_heads=2, tie_word_embeddings=True, **shape)
    with torch.device("cuda"):
        transformers.Qwen2ForCausalLM(config).bfloat16().save_pretrained(folder / "model")
    torch.cuda.empty_cache()
    tokenizer = Tokenizer(models.BPE({"<end>": 0}, []))
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<end>").save_pretrained(
        folder / "model"
    )
    ids = torch.multinomial(1 / torch.arange(1.0, VOCABULARY + 1), samples * LENGTH, replacement=True)
    rows = (json.dumps({"input_ids": row}) for row in ids.view(samples, LENGTH).tolist())
    (folder / "rows.jsonl").write_text("\n".join(rows))


def bytes_in_use():
    """By all processes, as the driver counts them."""
    free, total = torch.cuda.mem_get_info()
    return total - free


def train_ours(folder, steps, model, length, **train):
    """The rows of a warm-up step and `steps` more, and the most that the run took of the card, CUDA's own included."""
    run = Path(tempfile.mkdtemp(dir=folder), "run")
    recipe = {
        "output": str(run),
        "model": model,
        "data": {"train": "rows.jsonl", "shuffle": False, "max_length": length},
        "train": {"precision": "bf16", **train},
        "optimizer": {"lr": RATE},
        "schedule": {"type": "constant", "warmup_steps": 0},
        "parallel": {"device": "cuda", "ranks": 1},
    }
    (folder / "recipe.yaml").write_text(json.dumps(recipe))
    subprocess.run(["tar", "xf", BUNDLE / "lib.tar.gz", "-C", folder], check=True)
    search_path = ":".join(filter(None, [str(folder / "lib"), os.environ.get("LD_LIBRARY_PATH")]))
    environment = {**os.environ, "LD_LIBRARY_PATH": search_path, "XDG_STATE_HOME": folder, "XDG_CACHE_HOME": folder}
    environment["TRAINYARD_LIBTORCH"] = torch.__path__[0]
    command = [BUNDLE / "bin" / "trainyard", "train", folder / "recipe.yaml"]
    rows, metrics = [], run / "metrics.jsonl"
    before = most = bytes_in_use()
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        while len(rows) <= steps:
            if process.poll() is not None:
                sys.exit(process.stderr.read().decode())
            time.sleep(0.1)
            most = max(most, bytes_in_use())
            rows = [json.loads(line) for line in metrics.read_text().split("\n")[:-1]] if metrics.exists() else []
        # The second one ends it without a checkpoint.
        for _ in range(2):
            process.send_signal(signal.SIGINT)
            time.sleep(0.3)
        process.communicate()
    if " off, so this is " in (log := (run / "logs" / "rank_0.log").read_text()):
        sys.exit(log)
    return rows[: steps + 1], most - before


class Peer:
    """bf16 weights and gradients with fp32 masters, as under DeepSpeed, which is faster than autocast."""

    def __init__(self, folder, micro_batch):
        self.folder, self.micro_batch = folder, micro_batch
        self.ids = torch.tensor([json.loads(line)["input_ids"] for line in (folder / "rows.jsonl").open()])

    def train(self, arguments):
        torch.cuda.reset_peak_memory_stats()
        model = transformers.AutoModelForCausalLM.from_pretrained(self.folder / "model", dtype=torch.bfloat16).cuda()
        model.train()
        loss_of = torch.compile(lambda ids: model(input_ids=ids, labels=ids, use_cache=False).loss)
        weights = list(model.parameters())
        masters = [weight.detach().float() for weight in weights]
        optimizer = torch.optim.AdamW(masters, lr=RATE, weight_decay=0, fused=True)
        rows = []
        for batch in self.ids.split(arguments.batch_size)[: arguments.steps + 1]:
            start = time.perf_counter()
            total = 0
            for ids in batch.cuda().split(self.micro_batch):
                loss = loss_of(ids) * (len(ids) / len(batch))
                loss.backward()
                total += loss.detach()
            for master, weight in zip(masters, weights, strict=True):
                master.grad, weight.grad = weight.grad.float(), None
            torch.nn.utils.clip_grad_norm_(masters, 1.0)
            optimizer.step()
            optimizer.zero_grad()
            with torch.no_grad():
                torch._foreach_copy_(weights, masters)
            row = {"loss": total.item(), "tokens": batch.numel(), "peak_bytes": torch.cuda.max_memory_allocated()}
            rows.append({**row, "seconds": time.perf_counter() - start})
        return rows


def measure(name, folder, arguments):
    shape, micro_batch = SHAPES[name]
    # A step more than is timed, so that no epoch's end saves a checkpoint.
    write_inputs(folder, shape, (arguments.steps + 2) * arguments.batch_size)
    peer = Peer(folder, arguments.peer_micro_batch or micro_batch)
    speeds, difference = [], 0
    for _ in range(arguments.rounds):
        torch.cuda.empty_cache()
        ours, _ = train_ours(folder, arguments.steps, {"source": "./model"}, LENGTH, batch_size=arguments.batch_size)
        theirs = peer.train(arguments)
        for own, other in zip(ours, theirs, strict=True):
            difference = max(difference, abs(own["loss"] / other["loss"] - 1))
            if own["tokens"] != other["tokens"] or not abs(own["loss"] / other["loss"] - 1) < 2e-3:
                sys.exit(f"The steps differ, so speeds cannot be compared.\nTrainyard: {own}\nThe peer: {other}")
        speeds += [[row["tokens"] / row["seconds"] for row in pair] for pair in zip(ours[1:], theirs[1:], strict=True)]

    def spread(values, form):
        return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"

    cells = [spread(column, ",.0f") for column in zip(*speeds, strict=True)]
    cells.append(spread([own / other for own, other in speeds], ".2f"))
    cells += [f"{rows[-1]['peak_bytes'] / 2**30:.1f} GiB" for rows in (ours, theirs)]
    print(f"| {name} | {' | '.join(cells)} | {difference:.0e} |", flush=True)


def measure_qlora(folder):
    length, batch_size, steps = 2048, 4, 3
    ids = torch.randint(32000, ((steps + 3) * batch_size, length), generator=torch.Generator().manual_seed(0))
    (folder / "rows.jsonl").write_text("\n".join(json.dumps({"input_ids": row}) for row in ids.tolist()))
    model = {"source": "preset:llama2-7b", "quantize": "nf4", "lora": {"rank": 16}}
    rows, taken = train_ours(folder, steps, model, length, batch_size=batch_size, micro_batch_size=1, recompute=True)
    speed = statistics.median(row["tokens"] / row["seconds"] for row in rows[1:])
    print(
        f"QLoRA of Llama 2 7B on {length} tokens: {taken / 1e9:.1f} GB of the card, "
        f"{rows[-1]['peak_bytes'] / 1e9:.1f} GB of that in tensors, at {speed:,.0f} tokens/s.\n"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=[*SHAPES, "QLoRA"], default=[*SHAPES, "QLoRA"])
    parser.add_argument("--batch-size", type=int, default=512, help=f"samples of {LENGTH} tokens a step")
    parser.add_argument("--steps", type=int, default=2, help="timed steps a round, after a warm-up step")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--peer-micro-batch", type=int, help="the peer's samples a pass, for a smaller card")
    arguments = parser.parse_args()
    transformers.logging.disable_progress_bar()
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, transformers {transformers.__version__}.\n")
    if "QLoRA" in arguments.shapes:
        with tempfile.TemporaryDirectory() as folder:
            measure_qlora(Path(folder))
    print("| Shape | Trainyard, tokens/s | The peer | Ratio | Peak memory | The peer's | Losses within |")
    print("| --- | --- | --- | --- | --- | --- | --- |", flush=True)
    for name in filter(SHAPES.__contains__, arguments.shapes):
        with tempfile.TemporaryDirectory() as folder:
            measure(name, Path(folder), arguments)


if __name__ == "__main__":
    main()
