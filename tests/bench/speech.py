"""Benchmarks speech training against the same model in PyTorch, and the loader's memory as the shards grow."""

import json
import shutil
import sys
import tarfile
from importlib.metadata import version

import soundfile
import torch
from harness import (
    HERE,
    TRAINYARD,
    WARM_UP_STEPS,
    cpu_name,
    execute,
    json_lines,
    loss_difference,
    median_and_range,
)

RATE = 16000
ENCODER = "openai/whisper-tiny"


def read_clips(data_list):
    """Uses 16 kHz, so that no contender has to resample."""
    for line in data_list.read_text().split("\n")[:-1]:
        with tarfile.open(data_list.parent / line) as shard:
            for name in (name for name in shard.getnames() if not name.endswith(".txt")):
                sound, rate = soundfile.read(shard.extractfile(name), always_2d=True)
                sound = torch.nn.functional.interpolate(torch.tensor(sound.T[None, :1]), None, RATE / rate, "linear")
                yield sound.flatten().numpy(), shard.extractfile(name.rpartition(".")[0] + ".txt").read().decode()


def pack(clips, folder):
    folder.mkdir()
    for index, (sound, _) in enumerate(clips):
        soundfile.write(folder / f"{index}.wav", sound, RATE)
    (folder / "wav.scp").write_text("".join(f"{index} {folder}/{index}.wav\n" for index in range(len(clips))))
    (folder / "text").write_text("".join(f"{index} {text.strip()}\n" for index, (_, text) in enumerate(clips)))
    execute(TRAINYARD, "shard", "--wav-scp", folder / "wav.scp", "--text", folder / "text", "--out", folder / "shards")
    return folder / "shards"


def write_recipe(folder, model, data, batch_size):
    recipe = {
        "task": "speech",
        "output": str(folder / "run"),
        "model": model,
        "data": {"train": str(data), "shuffle": False},
        "train": {"epochs": 1, "batch_size": batch_size, "precision": "fp32"},
        # At 2e-5, a step amplifies rounding error twentyfold or more, even between the two PyTorch contenders.
        # At this learning rate an update still moves the loss by a hundred times the tolerance.
        "optimizer": {"lr": 2e-6},
        "schedule": {"type": "constant", "warmup_steps": 0},
        "parallel": {"device": "cpu", "ranks": 1},
    }
    (folder / "recipe.yaml").write_text(json.dumps(recipe))
    return folder / "recipe.yaml"


def rows_of(folder, *command):
    execute(*command)
    rows = json_lines(folder / "run" / "metrics.jsonl")
    shutil.rmtree(folder / "run")
    return rows


def compare(arguments, clips, folder):
    audio = {"real_length": True, "stack": 5, "adapter_width": 2048, "adapter": str(folder / "start/audio.safetensors")}
    lora = {"rank": 16, "alpha": 32, "adapter": str(folder / "start")}
    model = {"source": arguments.model, "encoder": ENCODER, "audio": audio, "lora": lora}
    peer = (sys.executable, HERE / "speech_peer.py")
    commands = {
        "Trainyard": (TRAINYARD, "train"),
        "PyTorch, padded": (*peer, "padded"),
        "PyTorch, packed": (*peer, "packed"),
    }
    size = (WARM_UP_STEPS + arguments.steps) * arguments.batch_size
    if len(clips) < size * arguments.rounds:
        sys.exit(f"{arguments.data} has {len(clips)} clips, and these steps and rounds need {size * arguments.rounds}.")
    speeds, difference = {name: [] for name in commands}, 0
    for index in range(arguments.rounds):
        shards = pack(clips[index :: arguments.rounds][:size], folder / f"round-{index}")
        recipe = write_recipe(folder, model, shards / "data.list", arguments.batch_size)
        if index == 0:
            execute(*peer, "start", recipe)
        names, results = list(commands), dict.fromkeys(commands)
        for name in names[index % len(names) :] + names[: index % len(names)]:
            results[name] = rows_of(folder, *commands[name], recipe)
            timed = results[name][WARM_UP_STEPS:]
            speeds[name].append(len(timed) * arguments.batch_size / sum(row["seconds"] for row in timed))
        difference = max(difference, loss_difference(results, 1e-4))

    print(f"{ENCODER}, an adapter and {arguments.model} with LoRA, {arguments.batch_size} clips a step.")
    print(f"Cores: {arguments.cores} of {cpu_name()}. torch {version('torch')}.", end=" ")
    print(
        f"Rounds: {arguments.rounds}. Timed steps in each: {arguments.steps}. Losses agree within {difference:.1e}.\n"
    )
    print("| | Utterances/s, median (range) | Trainyard's speed over it |\n| --- | --- | --- |")
    for name, values in speeds.items():
        ratios = [own / other for own, other in zip(speeds["Trainyard"], values, strict=True)]
        print(f"| {name} | {median_and_range(values, '{:.2f}')} | {median_and_range(ratios, '{:.2f}x')} |")


def grow(clips, folder):
    """Measures a full epoch with a tiny model, so that the loader's memory dominates."""
    (shard,) = pack(clips[:50], folder / "many").glob("*.tar")
    model = {"source": "preset:tiny-llama", "encoder": "preset:tiny-whisper", "audio": {"real_length": True}}
    print("\n| Shards | Clips | Peak memory, MB |\n| --- | --- | --- |")
    for count in (10, 100):
        for index in range(count):
            shutil.copy(shard, folder / f"copy-{index}.tar")
        rows = rows_of(folder, TRAINYARD, "train", write_recipe(folder, model, folder / "copy-*.tar", 10))
        print(f"| {count} | {sum(row['samples'] for row in rows)} | {rows[-1]['peak_bytes'] / 1e6:.0f} |")


def speech(arguments, folder):
    """an encoder, an adapter and LoRA on a data.list's shards, compared with PyTorch; then the loader's memory"""
    clips = list(read_clips(arguments.data))
    compare(arguments, clips, folder)
    grow(clips, folder)
