"""What the commands make of pairs, rated replies and prompts."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from materials import write_rows
from product import json_lines, trainyard, trainyard_fails, write_recipe

TINY = {"model.source": "preset:tiny-llama", "eval.verdict": False, "parallel.device": "cpu", "output": "run"}
PROMPT = "<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\n"
PAIR = {"prompt": "Q", "chosen": "yes", "rejected": "no"}


def recipe(folder, task, rows, **changes):
    settings = {**TINY, "task": task, "data.train": write_rows(folder / "rows.jsonl", rows), **changes}
    if task == "grpo":
        settings = {"objective.rewards": ["number"], **settings}
    return write_recipe(folder / "recipe.yaml", settings)


def rated(good, bad):
    return [{"prompt": f"Q{i}", "completion": "A", "label": i < good} for i in range(good + bad)]


def test_preview_shows_both_replies_the_rating_and_the_reference(tmp_path):
    pairs = recipe(tmp_path, "dpo", [PAIR])
    shown = trainyard("preview", pairs)
    assert shown.split("\n", 1)[1] == f"{PROMPT}\n- Chosen:\n⟦yes<|im_end|>\n⟧\n- Rejected:\n⟦no<|im_end|>\n⟧\n"
    sample = json.loads(trainyard("preview", pairs, "--json", "--details"))
    for side in ("chosen", "rejected"):
        pieces = zip(sample[side]["pieces"], sample[side]["labels"], strict=True)
        assert "".join(piece for piece, label in pieces if label != -100) == f"{PAIR[side]}<|im_end|>\n"

    halves = recipe(tmp_path, "kto", [PAIR])
    assert [sample["label"] for sample in json_lines(trainyard("preview", halves, "--json"))] == [True, False]
    assert "Sample 2 of 2: rated bad" in trainyard("preview", halves)
    prompts = recipe(tmp_path, "grpo", [{"prompt": "Q", "answer": 4}])
    assert trainyard("preview", prompts).endswith(f"{PROMPT}\n- Reference:\n4\n")


def test_a_parquet_table_has_its_roles_named(tmp_path):
    rows = [{"ask": [{"role": "user", "content": "Q"}], "said": "yes", "liked": liked} for liked in (True, False)]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "rows.parquet")
    changes = {"data.train": "rows.parquet", "data.columns": {"prompt": "ask", "response": "said", "label": "liked"}}
    samples = json_lines(trainyard("preview", recipe(tmp_path, "kto", [], **changes), "--json", "--details"))
    text = f"{PROMPT}yes<|im_end|>\n"
    assert [("".join(sample["pieces"]), sample["label"]) for sample in samples] == [(text, True), (text, False)]


def test_kto_needs_both_ratings_and_says_how_to_balance_them(tmp_path):
    assert "is rated good" in trainyard_fails(2, "check", recipe(tmp_path, "kto", rated(4, 0))).stderr
    unbalanced = recipe(tmp_path, "kto", rated(2, 7))
    assert "objective.desirable_weight=3.5." in trainyard_fails(0, "check", unbalanced).stderr
    assert "balance" not in trainyard_fails(0, "check", unbalanced, "objective.desirable_weight=3.5").stderr


def test_a_reward_that_compares_needs_a_reference_in_every_row(tmp_path):
    prompts = recipe(tmp_path, "grpo", [{"prompt": "Q", "answer": 4}, {"prompt": "P"}])
    message = trainyard_fails(2, "train", prompts).stderr
    assert "number compares" in message and "rows.jsonl:2" in message and not (tmp_path / "run").exists()
    trainyard("check", prompts, "objective.rewards=[json]")


def test_a_reward_that_no_reference_earns_is_refused(tmp_path):
    file = recipe(tmp_path, "grpo", [{"prompt": "Capital of France?", "answer": "Paris"}])
    trainyard("check", file, "objective.rewards=[exact]")
    assert "number would give 0" in trainyard_fails(2, "check", file, "objective.rewards=[exact, number]").stderr


def test_the_context_bounds_each_sequence_of_a_pair_and_not_their_sum(tmp_path):
    pairs = recipe(tmp_path, "dpo", [{"prompt": "Q" * 5000, "chosen": "a", "rejected": "b"}, PAIR])
    limit = int(trainyard_fails(2, "check", pairs).stderr.split("in their first ")[1].split()[0])
    pairs = recipe(tmp_path, "dpo", [{"prompt": "Q" * (limit - 30), "chosen": "a", "rejected": "b"}])
    assert "positions" not in trainyard_fails(0, "check", pairs).stderr


def test_the_audit_finds_a_reversed_pair_and_a_wrong_preference(tmp_path):
    rows = [{"prompt": f"Q{i}", "chosen": "yes", "rejected": "no"} for i in range(24)]
    rows[7] = {"prompt": "Q7", "chosen": "no", "rejected": "yes"}
    rows += [{"prompt": "Q1", "chosen": "no", "rejected": "yes"}, {**rows[2], "rejected": "not"}, rows[3]]
    changes = {"optimizer.lr": 0.003, "train.epochs": 2, "train.batch_size": 3}
    trainyard("train", recipe(tmp_path, "dpo", rows, **changes))
    findings = [one for one in json.loads(trainyard("audit", tmp_path / "run", "--json")) if one["suspect"]]
    assert sorted((one["kind"], one["line"]) for one in findings) == [
        ("conflict", 2),
        ("conflict", 25),
        ("duplicate", 27),
        ("high_loss", 8),
        ("high_loss", 25),
    ]
    assert (findings[0]["reference"], findings[0]["rejected"]) == ("no", "yes")


def test_the_audit_compares_prompts_and_does_not_rank_them(tmp_path):
    rows = [{"prompt": "Q", "answer": 1}, {"prompt": "P", "answer": 2}, {"prompt": "Q", "answer": 3}]
    changes = {"objective.max_new_tokens": 4, "objective.rewards": ["regex:[a-z]"], "train.max_steps": 1}
    trainyard("train", recipe(tmp_path, "grpo", rows, **changes))
    audited = trainyard_fails(0, "audit", tmp_path / "run", "--json")
    assert [(one["kind"], one["line"]) for one in json.loads(audited.stdout)] == [("conflict", 1), ("conflict", 3)]
    assert "not ranked" not in audited.stderr


@pytest.mark.slow
def test_finetune_names_the_task_for_pairs_and_then_trains_it(lab, tmp_path):
    rows = write_rows(tmp_path / "rows.jsonl", [{"input": "Q", "chosen": "yes", "rejected": "no"}] * 6)
    flags = [
        *(
            "finetune",
            "--model-name",
            "llama",
            "--model-size",
            "tiny",
            "--pretrain-model-path",
            lab.model("llama-tied"),
        ),
        *("--train-dataset", rows, "--validation-dataset", rows, "--finetune-output-path", tmp_path / "out"),
        *("--sequence-length", 32, "--precision", "fp32", "eval.verdict=false"),
    ]
    assert "task dpo" in trainyard_fails(2, *flags).stderr
    trainyard(*flags, "task=dpo")
    (run,) = (tmp_path / "out/checkpoint").iterdir()
    assert "reward_margin" in (run / "metrics.jsonl").read_text() and (run / "final/config.json").exists()
