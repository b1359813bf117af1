"""Compares `predict` with transformers' generate, and checks that it never loses or misplaces a row."""

import csv
import random
import signal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reference
from materials import sentence, tokenizer_of, write_rows
from predictions import greedy_replies, user_chats
from product import PROGRAMS, attempt, json_lines, trainyard, trainyard_fails

NEW_TOKENS = 12
FLAGS = ("--max-new-tokens", NEW_TOKENS, "--precision", "fp32")


def questions(count):
    generator = random.Random(0)
    return [sentence(generator, generator.choice([1, 3, 40])) for _ in range(count)]


def predictions(text):
    return [row["prediction"] for row in json_lines(text)]


@pytest.fixture
def model(lab):
    return lab.model("llama-biased")


@pytest.fixture
def rows_file(tmp_path):
    return write_rows(tmp_path / "rows.jsonl", [{"prompt": text} for text in questions(6)])


def test_replies_are_those_of_transformers_in_the_order_of_the_file(model, tmp_path, monkeypatch):
    chats = user_chats(questions(11))
    chats[3] = [{"role": "system", "content": "at dawn"}, *chats[0], {"role": "assistant", "content": "12"}, *chats[1]]
    # Half of the rows have a reply, which the model must not see.
    reply = [{"role": "assistant", "content": "the yard"}]
    rows = [{"id": 10**30 + i, "messages": chat + reply * (i % 2), "m": {"b": None}} for i, chat in enumerate(chats)]
    whole = greedy_replies(model, chats, NEW_TOKENS)
    # A stop string makes rows finish out of order.
    stop = next(letter for letter in whole[1][1:] if letter.isascii() and letter.isalnum())
    expected = [text.partition(stop)[0] for text in whole]
    monkeypatch.setenv("TRAINYARD_JSON_MESSAGES", "1")
    out = tmp_path / "out.jsonl"
    file = write_rows(tmp_path / "rows.jsonl", rows)
    result = trainyard_fails(0, "predict", model, file, *FLAGS, "--batch-size", 3, "--stop", stop, "--out", out)

    assert [list(row.items()) for row in json_lines(out.read_text())] == [
        [*row.items(), ("prediction", text)] for row, text in zip(rows, expected, strict=True)
    ]
    assert result.stdout == "" and sorted(path.name for path in tmp_path.iterdir()) == ["out.jsonl", "rows.jsonl"]
    *_, warning, last = json_lines(result.stderr)
    cut = sum(stop not in text for text in whole)
    prompts = tokenizer_of(model).apply_chat_template(chats, add_generation_prompt=True, return_dict=False)
    summary = last["summary"]
    assert 0 < cut < len(rows) and warning["message"].startswith(f"{cut} of 11 replies were cut")
    assert (summary["rows"], summary["cut"], summary["prompt_tokens"]) == (11, cut, sum(map(len, prompts)))
    assert cut * NEW_TOKENS <= summary["generated_tokens"] < len(rows) * NEW_TOKENS
    assert summary["tokens_per_second"] == pytest.approx(summary["generated_tokens"] / summary["seconds"])


def test_a_run_reads_a_spreadsheet_with_its_own_columns(lab, tmp_path):
    texts = [*questions(3), 'café; "12"\nwagons']
    train = write_rows(tmp_path / "train.jsonl", [{"ticket": text, "team": "yard"} for text in texts])
    columns = {"prompt": "the {ticket} signal.", "response": "team"}
    changes = {"data.train": train, "data.validation": [], "data.columns": columns, "train.max_steps": 1}
    run = lab.train_anew("llama-biased", {**changes, "schedule.warmup_steps": 0})
    rows = [{"Ticket": text, "id": f"00{i}", "note": ""} for i, text in enumerate(texts)]
    with (tmp_path / "test.csv").open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows(rows)

    trained = reference.load_model(lab.model("llama-biased"))
    for name, weight in run.tensors(1).items():
        trained.get_parameter(name).data.view(-1).copy_(weight)
    chats = user_chats(f"the {text} signal." for text in texts)
    expected = greedy_replies(lab.model("llama-biased"), chats, NEW_TOKENS, trained)
    assert json_lines(trainyard("predict", run.folder, tmp_path / "test.csv", *FLAGS)) == [
        {**row, "prediction": text} for row, text in zip(rows, expected, strict=True)
    ]


def test_draws_depend_on_the_seed_and_the_row_but_not_on_the_batch_or_a_bad_row(model, tmp_path):
    rows = [{"q": "the yard", "n": 2**63 - 1, "tags": [{"a": 1.5}]} for _ in range(5)]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    rows[1] = {"n": 1}
    flags = (*FLAGS, "--temperature", 1, "--seed", 3, "data.columns.prompt=q")
    together = json_lines(trainyard("predict", model, tmp_path / "a.parquet", *flags))
    assert len({row["prediction"] for row in together}) == 5

    file = write_rows(tmp_path / "a.jsonl", rows)
    alone = trainyard_fails(0, "predict", model, file, *flags, "--batch-size", 1, "data.on_bad_row=skip")
    together[1] = {"n": 1, "prediction": None}
    assert json_lines(alone.stdout) == together
    assert "a.jsonl:2: The row lacks the field q" in alone.stderr


def test_a_long_row_is_an_error_before_any_output(model, tmp_path):
    file = write_rows(tmp_path / "a.jsonl", [{"prompt": "a"}, {"prompt": "yard " * 2000}])
    result = trainyard_fails(2, "predict", model, file)
    assert result.stdout == "" and "a.jsonl:2: A prompt has" in result.stderr


@pytest.mark.parametrize(
    ("out", "flags", "problem"),
    [("rows.jsonl", ["--overwrite"], "This is the input file"), ("old.jsonl", [], "already exists")],
)
def test_no_file_is_overwritten(model, rows_file, out, flags, problem):
    folder = rows_file.parent
    (folder / "old.jsonl").write_text("mine")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert problem in trainyard_fails(2, "predict", model, rows_file, "--out", folder / out, *flags).stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(("number", "problem"), [(0, "No space left"), (signal.SIGINT, "Interrupted")])
def test_a_full_disk_or_ctrl_c_keeps_the_old_file_and_the_finished_rows(model, rows_file, faults, number, problem):
    out = rows_file.with_name("out.jsonl")
    out.write_text("mine")
    faults.arm("out.jsonl.partial", 3, number, only="write")
    result = trainyard_fails(1, "predict", model, rows_file, *FLAGS, "--batch-size", 1, "--out", out, "--overwrite")
    kept = 3 if number else 2
    assert problem in result.stderr and f"out.jsonl.partial has the first {kept} " in result.stderr
    assert out.read_text() == "mine"
    expected = greedy_replies(model, user_chats(questions(kept)), NEW_TOKENS)
    assert predictions(out.with_name("out.jsonl.partial").read_text()) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (["empty.csv"], "empty.csv: The file has no rows"),
        (["absent.csv"], "absent.csv: No such file"),
        (["."], "This is a folder"),
        (["rows.jsonl", "empty.csv"], "takes one file"),
        (["rows.jsonl", "optimizer.lr=1"], "takes one file"),
        (["rows.jsonl", "--field", "prompt"], "already has the field prompt"),
        (["rows.jsonl", "--out", "absent/a.jsonl"], "Cannot write in its folder"),
        (["rows.jsonl", "--out", "a.csv"], "JSON Lines"),
        (["rows.jsonl", "--out", "left.jsonl"], "an unfinished `predict`"),
    ],
)
def test_a_mistake_is_explained(model, rows_file, monkeypatch, words, problem):
    monkeypatch.chdir(rows_file.parent)
    rows_file.with_name("empty.csv").write_text("prompt\n")
    rows_file.with_name("left.jsonl.partial").write_text("{}\n")
    assert problem in trainyard_fails(2, "predict", model, *words).stderr


@pytest.mark.slow
def test_an_image_model_is_pointed_to_classify(rows_file):
    assert "trainyard classify" in trainyard_fails(2, "predict", "preset:alexnet", rows_file).stderr


@pytest.mark.slow
@pytest.mark.parametrize(("redirect", "status"), [(">/dev/full", 1), (">&-", 2)])
def test_standard_output_that_cannot_be_written_is_an_error(model, rows_file, redirect, status):
    words = (PROGRAMS / "trainyard", "predict", model, rows_file, *FLAGS)
    result = attempt("sh", "-c", f'"$@" {redirect}', "sh", *words)
    assert result.returncode == status and "standard output" in result.stderr.lower()
