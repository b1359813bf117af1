"""Benchmarks of generation, against llama.cpp and transformers."""

import json
import os
import statistics
import subprocess
import sys
import time

from harness import TIMEOUT_SECONDS, TRAINYARD, chosen_peers, cpu_name, execute, median_and_range, rotated

NEW_TOKENS = 128
PROMPTS = 64
MESSAGE_TOKENS = 500
DTYPES = {"bf16": "bf16", "fp32": "f32"}  # As Trainyard and GGUF name them.


def questions(arguments, count):
    lines = arguments.data.read_text().splitlines()
    if len(lines) < count:
        sys.exit(f"{arguments.data} has {len(lines)} rows, and this benchmark needs {count}.")
    return [json.loads(line)["question"] for line in lines[:count]]


def write_prompts(folder, texts):
    file = folder / "prompts.jsonl"
    file.write_text("".join(json.dumps({"prompt": text}) + "\n" for text in texts))
    return file


def our_summary(arguments, file, precision):
    command = [TRAINYARD, "predict", arguments.model, file, "--device", "cpu", "--precision", precision]
    command += ["--max-new-tokens", str(NEW_TOKENS)]
    environment = {**os.environ, "TRAINYARD_JSON_MESSAGES": "1"}
    result = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=TIMEOUT_SECONDS)
    if result.returncode != 0:
        sys.exit(result.stderr)
    return json.loads(result.stderr.splitlines()[-1])["summary"]


def export_gguf(arguments, folder, precision):
    out = folder / f"{precision}.gguf"
    execute(TRAINYARD, "export", arguments.model, "--format", "gguf", "--dtype", DTYPES[precision], "--out", out)
    return out if out.is_file() else next(out.glob("*.gguf"))


def llama_cpp_stream(arguments, gguf, flash_attention, summary):
    """Uses the lengths of Trainyard's prompt and reply, and does not sample."""
    prompt, reply = summary["prompt_tokens"], summary["generated_tokens"]
    command = [arguments.llama_cpp / "llama-bench", "-m", gguf, "-p", "0", "-n", "0", "-pg", f"{prompt},{reply}"]
    command += ["-r", "1", "-t", str(arguments.cores), "-fa", str(int(flash_attention)), "-o", "json"]
    return json.loads(execute(*command))[0]["avg_ts"] * reply / (prompt + reply)


def llama_cpp_batch(arguments, gguf, flash_attention, summary):
    """Gives every sequence the mean lengths of Trainyard's prompts and replies, and does not sample."""
    prompt, reply = (round(summary[key] / PROMPTS) for key in ("prompt_tokens", "generated_tokens"))
    command = [arguments.llama_cpp / "llama-batched-bench", "-m", gguf, "-c", str(PROMPTS * 512)]
    command += ["-npp", str(prompt), "-ntg", str(reply), "-npl", str(PROMPTS), "--output-format", "jsonl"]
    command += ["-t", str(arguments.cores), "-fa", "on" if flash_attention else "off"]
    (result,) = (json.loads(line) for line in execute(*command).splitlines() if line.startswith("{"))
    return PROMPTS * reply / result["t"]


def transformers_batch(arguments, texts, precision, cache):
    import torch  # Imported late: these take seconds.
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(arguments.model, padding_side="left")
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=dtype)
    chats = [[{"role": "user", "content": text}] for text in texts]
    inputs = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
    with torch.inference_mode():
        model.generate(**{name: value[:2] for name, value in inputs.items()}, max_new_tokens=2, do_sample=False)
        start = time.perf_counter()
        ids = model.generate(**inputs, max_new_tokens=NEW_TOKENS, do_sample=False, cache_implementation=cache)
    seconds = time.perf_counter() - start
    stops = torch.tensor([tokenizer.eos_token_id, tokenizer.pad_token_id])
    return torch.isin(ids[:, inputs["input_ids"].size(1) :], stops, invert=True).sum().item() / seconds


def compare(arguments, title, ours, peers):
    """Each contender is a function that returns its generated tokens per second."""
    contenders = {"Trainyard": ours, **chosen_peers(peers, arguments)}
    rounds = [{name: contenders[name]() for name in rotated(contenders, index)} for index in range(arguments.rounds)]
    print(f"{arguments.model}, {title}. Cores: {arguments.cores} of {cpu_name()}. Rounds: {arguments.rounds}.\n")
    print("| | Generated tokens/s, median (range) | Trainyard's speed over it |\n| --- | --- | --- |")
    for name in contenders:
        speeds = median_and_range([speeds[name] for speeds in rounds], "{:.0f}")
        ratios = median_and_range([speeds["Trainyard"] / speeds[name] for speeds in rounds], "{:.2f}x")
        print(f"| {name} | {speeds} | {'' if name == 'Trainyard' else ratios} |")
    print(flush=True)


def generate(arguments, folder):
    """one stream of generation, against llama.cpp with the same weight type"""
    file = write_prompts(folder, ["Tell a very long story."])
    summary = our_summary(arguments, file, "auto")
    for precision in DTYPES:
        gguf = export_gguf(arguments, folder, precision)
        peers = {
            f"llama.cpp, {name}": lambda gguf=gguf, flash=flash: llama_cpp_stream(arguments, gguf, flash, summary)
            for name, flash in (("flash attention", True), ("plain attention", False))
        }
        compare(
            arguments,
            f"one stream in {precision}",
            lambda precision=precision: our_summary(arguments, file, precision)["tokens_per_second"],
            peers,
        )


def predict(arguments, folder):
    """64 prompts at once, against transformers' batched generate and llama.cpp's batched run"""
    texts = questions(arguments, PROMPTS)
    file = write_prompts(folder, texts)
    summary = our_summary(arguments, file, "auto")
    peers = {}
    for precision in DTYPES:
        gguf = export_gguf(arguments, folder, precision)
        for name, flash in (("flash attention", True), ("plain attention", False)):
            peers[f"llama.cpp, {precision}, {name}"] = lambda gguf=gguf, flash=flash: llama_cpp_batch(
                arguments, gguf, flash, summary
            )
        for cache in ("dynamic", "static"):
            peers[f"transformers, {precision}, {cache} cache"] = lambda precision=precision, cache=cache: (
                transformers_batch(arguments, texts, precision, cache)
            )
    title = f"{PROMPTS} prompts of {summary['prompt_tokens']} tokens in all, up to {NEW_TOKENS} new tokens each"
    compare(arguments, title, lambda: our_summary(arguments, file, "auto")["tokens_per_second"], peers)


def time_to_first_text(process, request):
    """Sends a request to a chat, and waits for its last event."""
    start, first = time.perf_counter(), None
    print(json.dumps(request), file=process.stdin, flush=True)
    for line in process.stdout:
        first = first or time.perf_counter() - start
        event = json.loads(line)
        if event["event"] == "error":
            sys.exit(event["message"])
        if event["event"] != "text":
            return first
    sys.exit("The chat ended.")


def chat(arguments, _folder):
    """the wait for the reply to a 500-token message, as a chat's second message and as its first"""
    from transformers import AutoTokenizer  # Imported late: it takes seconds.

    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    # Each message is new, so that none is found in the KV cache.
    ids = tokenizer.encode(" ".join(questions(arguments, 25 * (arguments.rounds + 1))), verbose=False)
    messages = (tokenizer.decode(ids[first : first + MESSAGE_TOKENS]) for first in range(0, len(ids), MESSAGE_TOKENS))
    command = [TRAINYARD, "chat", arguments.model, "--json", "--device", "cpu", "--max-new-tokens", "32"]
    openings = {"first": [], "second": [{"content": "Hello! What can you do?"}]}
    seconds = {name: [] for name in openings}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        time_to_first_text(process, {"content": next(messages)})
        for index in range(arguments.rounds):
            for name in rotated(openings, index):
                for request in ({"command": "clear"}, *openings[name]):
                    time_to_first_text(process, request)
                seconds[name].append(time_to_first_text(process, {"content": next(messages)}))
    print(f"{arguments.model}. Cores: {arguments.cores} of {cpu_name()}. Rounds: {arguments.rounds}.")
    for name, times in seconds.items():
        print(f"As the {name} message: {statistics.median(times):.3f} s to the first text.")
    ratios = [second / first for first, second in zip(*seconds.values(), strict=True)]
    print(f"Second over first: {median_and_range(ratios, '{:.2f}x')}.")
