"""The verdicts of the preference, distillation and GRPO tasks, against transformers and the run's own validation."""

import shutil

import objectives
import pytest
import reference
import torch
from evaluations import evaluate, figures, verdict_of
from materials import chats, tokenizer_of, write_rows
from product import overrides, trainyard_fails
from settings import LORA

VERDICT = {"eval.verdict": True, "eval.forgetting": False, "eval.max_new_tokens": 4}
ROWS = objectives.ROWS + 3


def settings_for(lab, task, changes=()):
    validation = write_rows(lab.folder / f"{task}-verdict.jsonl", objectives.rows_for(task, ROWS))
    return {**objectives.settings_for(lab, task), **VERDICT, "data.validation": validation, **dict(changes)}


def train(lab, task, changes=()):
    return lab.train(objectives.model(lab), settings_for(lab, task, changes))


def models_of(run):
    tuned = reference.model_for(run.settings, run.tensors(objectives.STEPS))
    return tuned, reference.load_model(run.settings["model.source"])


@torch.no_grad()
def reply_log_probs(model, tokenizer, prompt, reply):
    """Returns the log-probabilities of every token at each of the reply's positions, and the reply's tokens."""
    start = len(tokenizer.apply_chat_template(prompt, add_generation_prompt=True, return_dict=False))
    ids = torch.tensor(tokenizer.apply_chat_template(prompt + reply, return_dict=False))
    return model(ids[None]).logits[0, start - 1 : -1].log_softmax(-1), ids[start:]


def reward(run, model, base, prompt, reply):
    tokenizer = tokenizer_of(run.settings["model.source"])
    (own, ids), (start, _) = (reply_log_probs(each, tokenizer, prompt, reply) for each in (model, base))
    own, start = (each.gather(1, ids[:, None]) for each in (own, start))
    return 0.1 * ((own - start).sum() if run.settings["task"] in ("dpo", "kto") else own.mean()).item()


def assert_scores_are_the_validation(run, summary, names):
    last = run.metrics("validation")[-1]
    assert {name: summary["scores"][name]["value"] for name in names} == pytest.approx(
        {name: last[name] for name in names}, abs=reference.TOLERANCE
    )


@pytest.mark.parametrize("task", ["dpo", *(pytest.param(each, marks=pytest.mark.slow) for each in ("orpo", "simpo"))])
def test_margins_are_those_of_transformers(lab, task):
    run = train(lab, task)
    summary, rows = verdict_of(run)
    tuned, base = models_of(run)
    pairs = objectives.rows_for(task, ROWS)

    def margins(model):
        sides = [
            [reward(run, model, base, pair["prompt"], pair[side]) for side in ("chosen", "rejected")] for pair in pairs
        ]
        return pytest.approx([chosen - rejected for chosen, rejected in sides], abs=reference.TOLERANCE)

    assert [row["scores"]["reward_margin"] for row in rows] == margins(tuned)
    assert [(row["reference"], row["rejected"]) for row in rows] == [
        (pair["chosen"][0]["content"], pair["rejected"][0]["content"]) for pair in pairs
    ]
    assert_scores_are_the_validation(run, summary, ["reward_accuracy", "reward_margin"])
    assert summary["scorers"] == [] and sum(row["prediction"] is not None for row in rows) == 8
    if task == "dpo":
        assert summary["scores"]["reward_accuracy"]["baseline"]["value"] == 0.5
    else:
        assert [row["baseline"]["scores"]["reward_margin"] for row in rows] == margins(base)


@pytest.mark.slow
def test_dpo_rewards_are_relative_to_the_start_whatever_it_is_compared_with(lab, tmp_path):
    run = train(lab, "dpo")
    margins = {row["step"]: row["reward_margin"] for row in run.metrics("validation")}
    alone = evaluate(run.folder, "--out", tmp_path)[0]["scores"]["reward_margin"]
    assert "baseline" not in alone and alone["value"] == pytest.approx(margins[4], abs=reference.TOLERANCE)
    earlier = evaluate(run.folder, "--against", "step:3", "--out", tmp_path)[0]["scores"]["reward_margin"]
    assert earlier["baseline"]["value"] == pytest.approx(margins[3], abs=reference.TOLERANCE)
    by_path = evaluate(run.folder, "--against", run.settings["model.source"], "--out", tmp_path)[0]["scores"]
    assert by_path["reward_margin"]["difference"]["value"] == pytest.approx(margins[4], abs=reference.TOLERANCE)


@pytest.mark.slow
def test_plain_replies_are_scored_as_for_sft(lab, tmp_path):
    file = write_rows(tmp_path / "chats.jsonl", chats(4, seed=3))
    summary, rows = evaluate(train(lab, "dpo").folder, file, "--scorer", "rouge_l", "--out", tmp_path)
    assert list(summary["scores"]) == ["rouge_l", "loss", "perplexity"] and len(rows) == 4


@pytest.mark.slow
def test_a_plain_model_is_scored_on_pairs_by_its_mean_log_probability(lab, tmp_path):
    run = train(lab, "simpo")
    words = (run.settings["model.source"], run.settings["data.validation"], "--out", tmp_path)
    expected = verdict_of(run)[0]["scores"]["reward_margin"]["baseline"]["value"]
    found = evaluate(*words, "task=simpo")[0]["scores"]["reward_margin"]["value"]
    assert found == pytest.approx(expected, abs=reference.TOLERANCE)
    assert "no starting weights" in trainyard_fails(2, "eval", *words, "task=dpo").stderr


@pytest.mark.slow
def test_a_bad_reply_has_a_reward_but_is_no_reference(lab, tmp_path):
    run = train(lab, "kto", {"eval.scorers": ["rouge_l"]})
    summary, rows = verdict_of(run)
    rated = objectives.rows_for("kto", ROWS)
    tuned, base = models_of(run)
    expected = [reward(run, tuned, base, row["prompt"], row["completion"]) for row in rated]
    assert [row["scores"]["reward"] for row in rows] == pytest.approx(expected, abs=reference.TOLERANCE)
    assert [row["prediction"] is not None for row in rows] == [row["label"] for row in rated]
    assert_scores_are_the_validation(run, summary, ["reward_accuracy", "reward_margin", "rouge_l"])

    pairs = objectives.rows_for("dpo", 3)
    _, rows = evaluate(run.folder, write_rows(tmp_path / "pairs.jsonl", pairs), "--out", tmp_path)
    assert [(row["reference"], row.get("rejected")) for row in rows] == [
        each for pair in pairs for each in ((pair["chosen"][0]["content"], None), ("", pair["rejected"][0]["content"]))
    ]


@pytest.mark.slow
def test_the_kl_to_the_teacher_is_that_of_transformers_and_needs_the_teacher(lab, tmp_path):
    folder = shutil.copytree(objectives.settings_for(lab, "distill")["objective.teacher"], tmp_path / "teacher")
    run = train(lab, "distill", {"objective.teacher": folder})
    summary, _ = verdict_of(run)
    teacher, tokenizer = reference.load_model(folder), tokenizer_of(folder)

    def kl_of(model):
        divergences = []
        for row in objectives.rows_for("distill", ROWS):
            *prompt, reply = row["messages"]
            taught, own = (reply_log_probs(each, tokenizer, prompt, [reply])[0] for each in (teacher, model))
            divergences.append((taught.exp() * (taught - own)).sum(-1))
        return torch.cat(divergences).mean().item()

    found = summary["scores"]["teacher_kl"]
    expected = [kl_of(model) for model in models_of(run)]
    assert [found["value"], found["baseline"]["value"]] == pytest.approx(expected, abs=reference.TOLERANCE)
    assert_scores_are_the_validation(run, summary, ["teacher_kl"])

    moved = folder.rename(tmp_path / "moved")
    without, _ = evaluate(run.folder)
    assert "teacher_kl" not in without["scores"] and "KL to the teacher is not measured" in without["notices"][0]
    assert without["scores"]["loss"]["value"] == pytest.approx(summary["scores"]["loss"]["value"])
    again, _ = evaluate(run.folder, f"objective.teacher={moved}", "--against", run.settings["model.source"])
    assert again["scores"]["teacher_kl"]["difference"] == pytest.approx(found["difference"], abs=reference.TOLERANCE)


@pytest.mark.slow
def test_grpo_answers_every_prompt_and_has_no_loss(lab):
    run = train(lab, "grpo")
    summary, rows = verdict_of(run)
    assert list(summary["scores"]) == ["reward", *objectives.REWARDS] and len(rows) == ROWS
    for output in rows + [row["baseline"] for row in rows]:
        text = output["prediction"]
        expected = ("a" in text) - 0.4 * any("A" <= letter <= "Z" for letter in text)
        assert output["scores"]["reward"] == pytest.approx(expected)
    assert_scores_are_the_validation(run, summary, list(summary["scores"]))
    assert summary["scores"]["reward"]["baseline"]["value"] == pytest.approx(run.metrics("validation")[0]["reward"])


@pytest.mark.slow
@pytest.mark.parametrize("task", ["dpo", "kto", "distill", "grpo"])
@pytest.mark.parametrize(
    "changes", [{"parallel.zero": 3}, {"parallel.pipeline": 2, "parallel.zero": 1}], ids=["zero3", "pipeline"]
)
def test_eval_gives_the_verdict_in_any_layout(lab, tmp_path, task, changes):
    run = train(lab, task, LORA)
    summary, _ = evaluate(run.folder, "--against", "base", "--out", tmp_path, "parallel.ranks=2", *overrides(changes))
    assert figures(summary) == pytest.approx(figures(verdict_of(run)[0]), rel=1e-3, abs=reference.TOLERANCE)


@pytest.mark.parametrize(
    ("task", "changes", "cause"),
    [
        ("grpo", {"objective.rewards": ["exakt", "json"]}, "[objective.rewards] There is no scorer 'exakt'"),
        ("grpo", {"objective.rewards": ["json", "json"]}, "[objective.rewards] json is listed twice"),
        ("grpo", {"objective.rewards": ["json", "command:/missing/reward"]}, "[objective.rewards]"),
        ("grpo", {"eval.best": "accuracy"}, "computes loss, reward, regex:a"),
        ("dpo", {"eval.best": "teacher_kl"}, "computes loss, reward_accuracy, reward_margin"),
    ],
)
def test_rewards_and_the_best_metric_are_checked_before_the_run(lab, task, changes, cause):
    recipe, _ = lab.prepare(objectives.model(lab), settings_for(lab, task, changes))
    assert cause in trainyard_fails(2, "check", recipe).stderr
