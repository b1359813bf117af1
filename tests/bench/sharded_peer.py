"""One rank of a timed run on Gloo, under torchrun: sharded_peer.py RECIPE ddp|fsdp2|zero2|zero3 [--by-sample]."""

import json
import os
import sys
import time
from functools import partial
from pathlib import Path

import torch
import torch.distributed as dist
from peer import compile_layers, load_model, peak_bytes
from torch.distributed.fsdp import fully_shard
from transformers import DataCollatorWithFlattening


def make_optimizer(model, recipe):
    return torch.optim.AdamW(model.parameters(), lr=recipe["optimizer"]["lr"], weight_decay=0, fused=True)


def in_pytorch(model, recipe, kind):
    """Returns the wrapped model, and a function that runs the backward pass and the optimizer step for a loss."""
    if kind == "ddp":
        model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True, broadcast_buffers=False)
    else:
        mesh = dist.init_device_mesh("cpu", (dist.get_world_size(),))
        for part in (*model.model.layers, model):
            fully_shard(part, mesh=mesh)
    optimizer = make_optimizer(model, recipe)

    def update(loss):
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), recipe["train"]["clip_norm"])
        optimizer.step()
        optimizer.zero_grad()

    return model, update


def in_deepspeed(model, recipe, kind):
    os.environ["DS_ACCELERATOR"] = "cpu"
    sys.path.append(str(Path(sys.prefix, "apart")))
    import deepspeed  # Imported late: it is installed separately and patches PyTorch.

    # DeepSpeed would compile this op at every start, although only inference uses it.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    config = {
        "train_micro_batch_size_per_gpu": recipe["train"]["batch_size"] // dist.get_world_size(),
        "gradient_clipping": recipe["train"]["clip_norm"],
        "zero_optimization": {"stage": int(kind[-1])},
    }
    deepspeed.init_distributed("gloo")
    engine, *_ = deepspeed.initialize(model=model, optimizer=make_optimizer(model, recipe), config=config)

    def update(loss):
        engine.backward(loss)
        engine.step()

    return engine, update


def own_part(batch):
    """Returns this rank's part of the batch, balanced by token count as in Trainyard."""
    parts = [[] for _ in range(dist.get_world_size())]
    for sample in sorted(batch, key=lambda sample: -len(sample["input_ids"])):
        min(parts, key=lambda part: sum(len(one["input_ids"]) for one in part)).append(sample)
    return parts[dist.get_rank()]


def main(recipe_file, kind, *options):
    recipe = json.loads(Path(recipe_file).read_text())
    samples = [json.loads(line) for line in Path(recipe["data"]["train"]).read_text().splitlines()]
    dist.init_process_group("gloo")
    ranks, size = dist.get_world_size(), recipe["train"]["batch_size"]
    torch.set_num_threads(max(1, len(os.sched_getaffinity(0)) // ranks))
    distribute = in_deepspeed if kind.startswith("zero") else in_pytorch
    model = load_model(recipe["model"]["source"]).train()
    if options:
        compile_layers(model)
    model, update = distribute(model, recipe, kind)
    rows = []
    for first in range(0, len(samples), size):
        start, batch = time.perf_counter(), samples[first : first + size]
        supervised = sum(label != -100 for sample in batch for label in sample["labels"][1:])
        # DDP, FSDP2 and DeepSpeed all average gradients over the ranks.
        forward = partial(model, num_items_in_batch=supervised / ranks)
        *earlier, last = [[sample] for sample in own_part(batch)] if options else [own_part(batch)]
        total = torch.zeros(())
        for part in earlier:
            with model.no_sync():
                loss = forward(**DataCollatorWithFlattening()(part)).loss
                loss.backward()
            total += loss.detach() / ranks
        loss = forward(**DataCollatorWithFlattening()(last)).loss
        update(loss)
        dist.all_reduce(total.add_(loss.detach() / ranks))
        tokens = sum(len(sample["input_ids"]) for sample in batch)
        row = {"split": "train", "loss": total.item(), "tokens": tokens, "seconds": time.perf_counter() - start}
        rows.append(json.dumps({**row, "peak_bytes": peak_bytes()}))
    if dist.get_rank() == 0:
        Path(recipe["output"]).mkdir()
        Path(recipe["output"], "metrics.jsonl").write_text("\n".join(rows))
    dist.barrier()
    # Destroying the Gloo process group while the model exists can hang.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
