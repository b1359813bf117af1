"""Benchmarks tokenization: Trainyard from a file to its cache, against Hugging Face tokenizers in memory."""

import json
import os
import random
import shutil
import statistics
import sys
import time
from importlib.metadata import version
from pathlib import Path

import numpy
from harness import TRAINYARD, cpu_name, execute, median_and_range

DOCUMENT_BYTES = 4000
DOCUMENTS_AT_ONCE = 1000


def documents(source, megabytes):
    """Makes documents from random spans of the source's lines, so that duplicates are unlikely."""
    lines = source.read_text().splitlines(keepends=True)
    generator = random.Random(0)
    left = megabytes * 1e6
    while left > 0:
        text = ""
        while len(text) < DOCUMENT_BYTES:
            first = generator.randrange(len(lines))
            text += "".join(lines[first : first + 20])
        left -= len(text.encode())
        yield text


def write_corpus(source, megabytes, file):
    with file.open("w") as stream:
        for text in documents(source, megabytes):
            stream.write(text if file.suffix == ".txt" else json.dumps({"text": text}) + "\n")
    return file


def measure(*command):
    """Returns seconds and peak RSS. A child inherits its parent's peak, so a small process starts the command."""
    parent = (
        "import os, sys, time; start = time.perf_counter(); "
        "_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0); "
        "print(time.perf_counter() - start, usage.ru_maxrss * 1024); sys.exit(status != 0)"
    )
    figures = execute(sys.executable, "-S", "-c", parent, *command).splitlines()[-1]
    return [float(figure) for figure in figures.split()]


def ours(tokenizer, data, cache):
    """Measures the entire command. The cache is empty unless an earlier call filled it."""
    recipe = data.with_suffix(".yaml")
    model = {"source": "preset:tiny-llama", "tokenizer": str(tokenizer)}
    recipe.write_text(json.dumps({"task": "pretrain", "model": model, "data": {"train": data.name}}))
    os.environ["TRAINYARD_DATA_CACHE"] = str(cache)
    return measure(TRAINYARD, "check", recipe, f"output={cache}-run", "--json")


def peer(tokenizer_folder, data, output):
    """Times encode_batch_fast alone. Loading the tokenizer, reading the rows and storing the ids are not counted."""
    from tokenizers import Tokenizer
    from transformers import AutoTokenizer

    tokenizer = Tokenizer.from_file(f"{tokenizer_folder}/tokenizer.json")
    end = AutoTokenizer.from_pretrained(tokenizer_folder).eos_token_id
    texts = [json.loads(line)["text"] for line in Path(data).read_text().splitlines()]
    seconds = 0
    with Path(output).open("wb") as stream:
        for first in range(0, len(texts), DOCUMENTS_AT_ONCE):
            start = time.perf_counter()
            encodings = tokenizer.encode_batch_fast(texts[first : first + DOCUMENTS_AT_ONCE])
            seconds += time.perf_counter() - start
            for ids in (encoding.ids for encoding in encodings):
                numpy.array(ids if ids[-1] == end else [*ids, end], numpy.int32).tofile(stream)
    print(seconds)


def require_equal_ids(cache, expected_file):
    (ids,) = (numpy.fromfile(file, numpy.int32) for file in cache.glob("*.entry/ids"))
    expected = numpy.fromfile(expected_file, numpy.int32)
    # A last window of one token has nothing to predict, and is left out.
    if len(expected) - len(ids) not in (0, 1) or not numpy.array_equal(ids, expected[: len(ids)]):
        sys.exit("The ids differ from those of tokenizers, so speeds cannot be compared.")
    return len(ids)


def find_tokenizer(model):
    return Path(model).resolve() if Path(model).is_dir() else execute(TRAINYARD, "download", model).strip()


def compare(arguments, tokenizer, folder):
    data = write_corpus(arguments.data, arguments.megabytes, folder / "rows.jsonl")
    seconds = {"Trainyard": [], "tokenizers": []}
    cache = folder / "cache"
    contenders = {
        "Trainyard": lambda: ours(tokenizer, data, cache)[0],
        "tokenizers": lambda: float(execute(sys.executable, __file__, tokenizer, data, folder / "ids")),
    }
    for index in range(arguments.rounds):
        for name in list(contenders)[:: 1 if index % 2 == 0 else -1]:
            seconds[name].append(contenders[name]())
            print(f"Round {index + 1}: {name}: {seconds[name][-1]:.1f} s", file=sys.stderr)
        tokens = require_equal_ids(cache, folder / "ids")
        shutil.rmtree(cache)

    print(f"{arguments.model}'s tokenizer on {arguments.megabytes} MB grown from {arguments.data.name}.")
    print(f"Cores: {arguments.cores} of {cpu_name()}. tokenizers {version('tokenizers')}.", end=" ")
    print(f"Rounds: {arguments.rounds}. All {tokens} ids agree.\n")
    print("| | Seconds | MB a second |\n| --- | --- | --- |")
    for name, times in seconds.items():
        print(
            f"| {name} | {median_and_range(times, '{:.2f}')} | {arguments.megabytes / statistics.median(times):.1f} |"
        )
    ratios = [theirs / own for own, theirs in zip(*seconds.values(), strict=True)]
    print(f"\nTrainyard's speed over that of tokenizers: {median_and_range(ratios, '{:.2f}')}.\n")


def scale(arguments, tokenizer, folder):
    print("| File | MB | Seconds | MB a second | Peak memory, MB | Second start, seconds |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, kind in [("rows.jsonl", "JSON Lines"), ("one.txt", "One document")]:
        for megabytes in (arguments.megabytes, arguments.large_megabytes):
            data = write_corpus(arguments.data, megabytes, folder / name)
            seconds, peak = ours(tokenizer, data, folder / "cache")
            again, _ = ours(tokenizer, data, folder / "cache")
            print(
                f"| {kind} | {megabytes} | {seconds:.1f} | {megabytes / seconds:.1f} | {peak / 1e6:.0f} | {again:.2f} |"
            )
            shutil.rmtree(folder / "cache")
            data.unlink()


def prepare(arguments, folder):
    """tokenization compared with Hugging Face tokenizers, then time and memory on a larger file"""
    # Only the engine keeps freed memory, and it is not measured here.
    for name in ("MALLOC_MMAP_MAX_", "MALLOC_TRIM_THRESHOLD_"):
        os.environ.pop(name)
    os.environ.update(RAYON_NUM_THREADS=str(arguments.cores), TOKENIZERS_PARALLELISM="true")
    tokenizer = find_tokenizer(arguments.model)
    compare(arguments, tokenizer, folder)
    scale(arguments, tokenizer, folder)


if __name__ == "__main__":
    peer(*sys.argv[1:])
