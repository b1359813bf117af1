"""Tests data files written by each format's own library, long documents, the cache, weights and row reports."""

import csv
import gzip
import json
import random
from pathlib import Path

import materials
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reference
from product import (
    PROGRAMS,
    Run,
    assert_same_run,
    json_lines,
    on_terminal,
    overrides,
    trainyard,
    trainyard_fails,
    write_recipe,
)
from settings import NO_VALIDATION, pipeline
from text_probe import GPT2, SMOLLM2, hub_tokenizer
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

CHATS = [
    {"messages": [*row["messages"], {"role": "assistant", "content": f'Café "{index}",\t今天\\\n🚂'}], "id": index}
    for index, row in enumerate(materials.chats(600, seed=3))
]


@pytest.fixture
def recipe(tmp_path):
    settings = {"model.source": "preset:tiny-llama", "data.train": "absent", "output": tmp_path / "run"}
    return write_recipe(tmp_path / "recipe.yaml", settings)


def preview(recipe, data, changes=None):
    return json_lines(
        trainyard("preview", recipe, f"data.train={data}", *overrides(changes or {}), "--json", "--rows=99999")
    )


def check(recipe, changes):
    return json.loads(trainyard("check", recipe, *overrides(changes), "--json"))


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def write_table(file, rows, dialect):
    with file.open("w", newline="") as stream:
        writer = csv.writer(stream, dialect)
        writer.writerows([("id", "messages"), *((row["id"], json.dumps(row["messages"])) for row in rows)])


def write_arrow(opener, file, table, **options):
    with opener(file, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=70)


def as_datasets_saves(folder, table):
    folder.mkdir()
    write_arrow(pa.ipc.new_stream, folder / "data-00000-of-00002.arrow", table[:250])
    write_arrow(pa.ipc.new_stream, folder / "data-00001-of-00002.arrow", table[250:])
    write_arrow(pa.ipc.new_stream, folder / "cache-0a1b2c.arrow", table)
    (folder / "dataset_info.json").write_text('{\n  "citation": ""\n}')
    (folder / "state.json").write_text('{\n  "_split": null\n}')


def in_two_frames(pack, data):
    return pack(data[:1000]) + pack(data[1000:])


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


WIDE_TYPES = pa.schema(
    {
        "messages": pa.large_list(
            pa.struct({"role": pa.dictionary(pa.int8(), pa.string()), "content": pa.large_string()})
        )
    }
)
WRITERS = {
    "a.json": lambda file: file.write_text(json.dumps(CHATS, indent=2)),
    "a.csv": lambda file: write_table(file, CHATS, csv.excel),
    "a.tsv": lambda file: write_table(file, CHATS, csv.excel_tab),
    "a.jsonl.gz": lambda file: file.write_bytes(in_two_frames(gzip.compress, lines(CHATS))),
    "a.jsonl.zst": lambda file: file.write_bytes(in_two_frames(zstd, lines(CHATS))),
    "wide.json.gz": lambda file: file.write_bytes(
        gzip.compress(json.dumps(CHATS, ensure_ascii=False).encode("utf-16"))
    ),
    "a.parquet": lambda file: pq.write_table(pa.Table.from_pylist(CHATS), file, row_group_size=400),
    "wide.parquet": lambda file: pq.write_table(pa.Table.from_pylist(CHATS, WIDE_TYPES), file, compression="zstd"),
    "a.arrow": lambda file: write_arrow(pa.ipc.new_file, file, pa.Table.from_pylist(CHATS), compression="lz4"),
    "saved": lambda folder: as_datasets_saves(folder, pa.Table.from_pylist(CHATS)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_samples_of_json_lines(recipe, tmp_path, name):
    WRITERS[name](tmp_path / name)
    expected = preview(recipe, materials.write_rows(tmp_path / "clean.jsonl", CHATS))
    assert len(expected) == len(CHATS)
    assert preview(recipe, tmp_path / name) == expected


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.jsonl.zst", "a.parquet", "a.arrow"])
def test_a_file_that_is_truncated_is_rejected_even_if_bad_rows_are_skipped(recipe, tmp_path, name):
    file = tmp_path / name
    WRITERS[name](file)
    file.write_bytes(file.read_bytes()[:-3])
    assert f"{name}: " in trainyard_fails(2, "check", recipe, f"data.train={file}", "data.on_bad_row=skip").stderr


def test_a_parquet_row_is_named_by_its_number(recipe, tmp_path):
    rows = [{"input_ids": [1, 2], "image": b"\xff\xd8", "score": float("nan")}] * 300 + [{"input_ids": [1, 999]}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    errors = trainyard_fails(2, "check", recipe, f"data.train={tmp_path / 'a.parquet'}").stderr
    assert "a.parquet:301 holds the token id 999" in errors


def test_without_arrow_parquet_is_rejected_with_the_fix(recipe, tmp_path, monkeypatch):
    pq.write_table(pa.table({"text": ["read nowhere else"]}), tmp_path / "a.parquet")
    monkeypatch.setenv("TRAINYARD_BIN_DIR", str(tmp_path))
    errors = trainyard_fails(2, "check", recipe, f"data.train={tmp_path / 'a.parquet'}").stderr
    assert "convert the file to JSON Lines" in errors


def test_tools_calls_and_reasoning_reach_the_template_from_every_shape(recipe, tmp_path):
    template = tmp_path / "tools.jinja"
    template.write_text(
        "{% for tool in tools or [] %}{{ tool | tojson }}{% endfor %}{% for m in messages %}<|im_start|>{{ m.role }}\n"
        "{{ m.reasoning_content }}{{ m.content }}{% for call in m.tool_calls %}{{ call.function | tojson }}{% endfor %}"
        "<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )
    function = {"name": "depart", "description": "Sends a train."}
    calls = [{"name": "depart", "arguments": {"speed": 2.0}}, {"name": "depart", "arguments": {"track": 4}}]
    messages = [
        {"role": "user", "content": "Go"},
        {"role": "assistant", "content": "", "tool_calls": [{"type": "function", "function": call} for call in calls]},
        {"role": "tool", "content": "gone"},
        {"role": "assistant", "content": "Done", "reasoning_content": "It went."},
    ]
    row = {"messages": messages, "tools": [{"type": "function", "function": function}]}
    turns = [("human", "Go"), ("function_call", json.dumps(calls)), ("observation", "gone"), ("gpt", "It went.Done")]
    share_gpt = {
        "conversations": [{"from": who, "value": text} for who, text in turns],
        "tools": json.dumps([function]),
    }
    files = [materials.write_rows(tmp_path / "a.jsonl", [row, share_gpt]), tmp_path / "a.parquet"]
    pq.write_table(pa.Table.from_pylist([row]), files[1])
    tokenizer = materials.make_tokenizer()
    tokenizer.save_pretrained(tmp_path / "tokenizer")

    settings = {"model.tokenizer": tmp_path / "tokenizer", "model.template": template}
    samples = [sample["input_ids"] for file in files for sample in preview(recipe, file, settings)]
    text = tokenizer.apply_chat_template(messages, row["tools"], chat_template=template.read_text(), tokenize=False)
    assert samples == [tokenizer(text, add_special_tokens=False)["input_ids"]] * 3

    template.write_text("{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}")
    errors = trainyard_fails(2, "check", recipe, f"data.train={files[0]}", *overrides(settings)).stderr
    assert "a.jsonl:1: The field tools would be lost" in errors
    materials.write_rows(files[0], [{"messages": messages}])
    errors = trainyard_fails(2, "check", recipe, f"data.train={files[0]}", *overrides(settings)).stderr
    assert "a.jsonl:1: The field tool_calls would be lost" in errors


def long_document():
    """Sections of prose, code and Chinese without spaces, each longer than one tokenized part."""
    generator = random.Random(5)
    prose = [*materials.WORDS, "it's", "1234567", "café", "🚂", ".\n\n", "  ", "\n    ", "<|endoftext|>", "...", "\t"]
    stretches = [
        " ".join(generator.choices(prose, k=130_000)),
        "".join(generator.choices(["f(x)", ";", "12", "a.b", "==", "{}"], k=150_000)),
        "".join(generator.choices("今天气很好我们去公园。，", k=120_000)),
    ]
    return "Begin " + "".join(stretches) + " end"


def homemade_tokenizer(kind, text, folder):
    """Llama 2's tokenizer merges across spaces and adds a prefix. Llama 3's joins punctuation to the next newlines."""
    tokenizer = Tokenizer(models.BPE(byte_fallback=kind == "llama2"))
    if kind == "llama2":
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    else:
        words = r"(?i:'s|'t)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
        steps = [pre_tokenizers.Split(Regex(words), "isolated"), pre_tokenizers.ByteLevel(False, use_regex=False)]
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    trainer = trainers.BpeTrainer(vocab_size=900, special_tokens=["<s>", "<|endoftext|>"], show_progress=False)
    tokenizer.train_from_iterator([text[at : at + 200] for at in range(0, len(text), 2000)] + list(set(text)), trainer)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|endoftext|>").save_pretrained(folder)
    return folder


@pytest.mark.parametrize("kind", ["llama2", "llama3", GPT2, SMOLLM2])
def test_a_long_document_has_the_ids_of_the_whole(recipe, tmp_path, kind):
    text = long_document()
    (tmp_path / "a.txt").write_text(f"\n{text}\n\n")
    folder = hub_tokenizer(kind) if "/" in kind else homemade_tokenizer(kind, text, tmp_path / "tokenizer")
    samples = preview(
        recipe, tmp_path / "a.txt", {"task": "pretrain", "model.tokenizer": folder, "data.max_length": 10**7}
    )
    expected = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids
    assert [sample["input_ids"] for sample in samples] == [
        [*expected, AutoTokenizer.from_pretrained(folder).eos_token_id]
    ]


def bytes_read_by(*arguments):
    """The bytes that a finished child read are added to its parent's count."""

    def count():
        return int(Path("/proc/self/io").read_text().split()[1])

    before = count()
    trainyard(*arguments)
    return count() - before


def test_a_second_start_reads_neither_the_data_nor_the_tokens(recipe, tmp_path):
    file = tmp_path / "a.txt"
    file.write_text(materials.sentence(random.Random(1), 1000) * 1000)
    command = ("check", recipe, "task=pretrain", f"data.train={file}")
    assert bytes_read_by(*command) > file.stat().st_size > 10 * bytes_read_by(*command)


def test_check_counts_each_outcome_with_its_lines(recipe, tmp_path):
    long = "x" * 60
    rows = [{"text": "fine"}, {"text": long}, {"prompt": long, "completion": "a"}, {"text": None}, {"title": "a"}]
    file = materials.write_rows(tmp_path / "a.jsonl", rows)
    validation = materials.write_rows(tmp_path / "b.jsonl", [{"text": "new"}, {"text": "fine"}])
    settings = {"data.train": file, "data.validation": validation, "data.max_length": 40, "data.on_bad_row": "skip"}

    def fates(report):
        train = report["rows"]["train"]
        names = ("cut", "dropped", "label_free", "malformed")
        assert train["read"] == len(rows) and all(train[name]["count"] == len(train[name]["first"]) for name in names)
        return {name: [row["line"] for row in train[name]["first"]] for name in names}

    report = check(recipe, settings)
    assert fates(report) == {"cut": [2], "dropped": [3], "label_free": [4], "malformed": [5]}
    assert report["rows"]["shared"] == {"count": 1, "first": [{"file": str(validation), "line": 2}]}
    assert any("1 validation row is also in the training data" in notice for notice in report["notices"])
    dropping = check(recipe, {**settings, "data.on_long_row": "drop"})
    assert fates(dropping) == {"cut": [], "dropped": [2, 3], "label_free": [4], "malformed": [5]}
    assert (report["samples"], dropping["samples"]) == (2, 1)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("data.weights=[1]", "one weight for each entry"),
        ("data.weights=[1, 0]", "[data.weights]"),
        ("data.weights=[1, 1e-9]", "less than one of an epoch's 2 samples"),
        ("data.validation_fraction=0.5", "none can be held out"),
    ],
)
def test_shares_that_cannot_be_honoured_are_rejected(recipe, tmp_path, setting, message):
    file = materials.write_rows(tmp_path / "a.jsonl", [{"text": "one"}])
    assert message in trainyard_fails(2, "check", recipe, f"data.train=[{file}, {file}]", setting).stderr


@pytest.mark.parametrize(
    ("no_color", "expected"), [("", "\x1b[32m⟦A\\x1b<|im_end|>⟧\x1b[0m"), ("1", "\n⟦A\\x1b<|im_end|>⟧\r")]
)
def test_preview_colours_the_supervised_tokens_in_a_terminal(recipe, tmp_path, monkeypatch, no_color, expected):
    file = materials.write_rows(tmp_path / "a.jsonl", [{"prompt": "Q", "completion": "A\x1b"}])
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setenv("TERM", "xterm")
    assert expected in on_terminal(PROGRAMS / "trainyard", "preview", recipe, f"data.train={file}")
    assert "\x1b" not in trainyard("preview", recipe, f"data.train={file}")


@pytest.fixture(scope="module")
def mixture(lab):
    files = [
        materials.write_rows(lab.folder / name, materials.chats(count, seed=count))
        for name, count in [("many.jsonl", 15), ("few.jsonl", 5)]
    ]
    shares = {"data.weights": [1, 3], "data.validation_fraction": 0.2, "data.shuffle": True, "train.batch_size": 8}
    return {**NO_VALIDATION, "data.train": [str(file) for file in files], **shares}


def test_each_sources_loss_is_that_of_its_samples_in_transformers(lab, mixture):
    run = lab.train("llama-tied", mixture)
    rows = run.metrics()
    assert [
        sum(row["sources"]["few.jsonl"]["samples"] for row in rows if row["epoch"] == epoch) for epoch in (1, 2)
    ] == [12, 12]

    log = json_lines((run.folder / "samples.jsonl").read_text())
    model = reference.model_for(run.settings)
    for number, file in enumerate(log[0]["files"]):
        samples = reference.samples({**run.settings, "data.train": Path(file)})
        batch = [samples[line - 1] for its_file, line, *_ in log[0]["samples"] if its_file == number]
        assert rows[0]["sources"][Path(file).name]["loss"] == pytest.approx(
            reference.score(model, batch).loss.item(), rel=1e-5
        )

    few = {line for step in log for number, line, *_ in step["samples"] if step["files"][number].endswith("few.jsonl")}
    (held,) = set(range(1, 6)) - few
    samples = reference.samples({**run.settings, "data.train": lab.folder / "few.jsonl"})
    batch = [samples[held - 1]]
    model = reference.model_for(run.settings, run.tensors(len(rows)))
    assert run.metrics("validation")[-1]["sources"]["few.jsonl"]["loss"] == pytest.approx(
        reference.score(model, batch).loss.item(), rel=1e-5
    )


def test_a_mixture_is_the_same_in_another_layout_and_after_a_resume(lab, mixture, tmp_path):
    run = lab.train("llama-tied", mixture)
    spread = lab.train("llama-tied", {**mixture, **pipeline(2)})
    for split in ("train", "validation"):
        for row, expected in zip(spread.metrics(split), run.metrics(split), strict=True):
            assert row["sources"] == {name: pytest.approx(one, rel=1e-4) for name, one in expected["sources"].items()}
    trainyard("resume", run.folder, "--from", "step:1", "--into", tmp_path / "branch")
    assert_same_run(Run(tmp_path / "branch", run.settings), run)
