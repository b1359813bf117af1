"""Repeats a run's steps in TRL's own trainers, from the same data files and with one micro-batch a step."""

import re
from pathlib import Path
from unittest import mock

import apart
import materials
import objectives
import reference
from objective_checks import Expected, gradients_of, load_weights_before
from product import json_lines

apart.enable_trl()

import datasets  # noqa: E402
import trl  # noqa: E402
from transformers import TrainerCallback  # noqa: E402

REWARD_METRICS = {
    "reward_chosen": "rewards/chosen",
    "reward_rejected": "rewards/rejected",
    "reward_margin": "rewards/margins",
}
PAIR_METRICS = {**REWARD_METRICS, "reward_accuracy": "rewards/accuracies"}


class Follower(TrainerCallback):
    """Gives TRL the run's weights before each step, and keeps its gradients."""

    def __init__(self, run, model):
        self.run, self.model, self.gradients = run, model, []

    def on_step_begin(self, args, state, control, **_):
        load_weights_before(self.model, self.run, state.global_step + 1)

    def on_pre_optimizer_step(self, args, state, control, **_):
        self.gradients.append(gradients_of(self.model))


def given(run, **keys):
    """Passes on only what the recipe sets, so that the defaults are compared too."""
    return {name: run.settings[f"objective.{key}"] for name, key in keys.items() if f"objective.{key}" in run.settings}


def dpo(run, options, parts):
    options |= given(run, beta="beta") | {"loss_type": [run.settings.get("objective.loss", "sigmoid")]}
    if weight := run.settings.get("objective.sft_weight"):
        options |= {"loss_type": [*options["loss_type"], "sft"], "loss_weights": [1, weight]}
    return trl.DPOTrainer(args=trl.DPOConfig(**options), **parts), PAIR_METRICS


def orpo(run, options, parts):
    from trl.experimental.orpo import ORPOConfig, ORPOTrainer

    config = ORPOConfig(**options, **given(run, beta="beta"), remove_unused_columns=False)
    return ORPOTrainer(args=config, **parts), {**PAIR_METRICS, "sft_loss": "nll_loss"}


def simpo(run, options, parts):
    from trl.experimental.cpo import CPOConfig, CPOTrainer

    alpha = run.settings.get("objective.sft_weight", 0)
    options |= given(run, beta="beta", simpo_gamma="gamma", label_smoothing="label_smoothing")
    config = CPOConfig(**options, loss_type="simpo", cpo_alpha=alpha, remove_unused_columns=False)
    return CPOTrainer(args=config, **parts), PAIR_METRICS | ({"sft_loss": "nll_loss"} if alpha else {})


def kto(run, options, parts):
    options |= given(run, beta="beta", desirable_weight="desirable_weight", undesirable_weight="undesirable_weight")
    # The baseline depends on the rows' order, which TRL always shuffles.
    with mock.patch.object(datasets.Dataset, "shuffle", lambda self, **_: self):
        return trl.KTOTrainer(args=trl.KTOConfig(**options), **parts), {**REWARD_METRICS, "kl": "kl"}


def distill(run, options, parts):
    from trl.experimental.gkd import GKDConfig, GKDTrainer

    teacher = reference.load_model(run.settings["objective.teacher"])
    config = GKDConfig(**options, **given(run, beta="beta"), lmbda=0)
    return GKDTrainer(args=config, teacher_model=teacher, **parts), {}


def regex_reward(scorer, name):
    def reward(completions, **_):
        return [float(bool(re.search(scorer.removeprefix("regex:"), each[0]["content"]))) for each in completions]

    reward.__name__ = name
    return reward


def grpo(run, options, parts):
    """TRL takes only the completions' ids from the run. It decodes them, rewards them and computes the advantages."""
    sampled = objectives.sampled_ids(run)

    class Replaying(trl.GRPOTrainer):
        def _generate_single_turn(self, *_):
            return sampled[self.state.global_step + 1], None, None

    size = run.settings["objective.group_size"]
    options["per_device_train_batch_size"] *= size
    options |= given(run, beta="beta", temperature="temperature", reward_weights="reward_weights")
    config = trl.GRPOConfig(**options, num_generations=size, shuffle_dataset=False)
    rewards = {scorer: regex_reward(scorer, f"part{i}") for i, scorer in enumerate(run.settings["objective.rewards"])}
    metrics = {
        "reward": "reward",
        "reward_std": "reward_std",
        "completion_length": "completions/mean_length",
        "truncated_completions": "completions/clipped_ratio",
        "tied_groups": "frac_reward_zero_std",
        "kl": "kl",
        **{scorer: f"rewards/{reward.__name__}/mean" for scorer, reward in rewards.items()},
    }
    return Replaying(args=config, reward_funcs=list(rewards.values()), **parts), metrics


TRAINERS = {"dpo": dpo, "orpo": orpo, "simpo": simpo, "kto": kto, "distill": distill, "grpo": grpo}


def expected_steps(run, folder):
    settings = run.settings
    datasets.disable_progress_bars()
    options = {
        "output_dir": str(folder),
        "per_device_train_batch_size": settings["train.batch_size"],
        "max_steps": settings["train.max_steps"],
        "train_sampling_strategy": "sequential",
        "max_grad_norm": 0,
        "use_cpu": True,
        "bf16": False,
        "gradient_checkpointing": False,
        "logging_steps": 1,
        "save_strategy": "no",
        "report_to": [],
    }
    tokenizer = materials.tokenizer_of(settings["model.source"])
    tokenizer.pad_token = tokenizer.eos_token
    model = reference.model_for(settings)
    follower = Follower(run, model)
    rows = datasets.Dataset.from_list(json_lines(Path(settings["data.train"]).read_text()))
    parts = {"model": model, "processing_class": tokenizer, "train_dataset": rows, "callbacks": [follower]}
    trainer, names = TRAINERS[settings["task"]](run, options, parts)
    trainer.train()
    logs = [log for log in trainer.state.log_history if "loss" in log]
    return [
        Expected({"loss": log["loss"], **{ours: log.get(theirs) for ours, theirs in names.items()}}, gradients)
        for log, gradients in zip(logs, follower.gradients, strict=True)
    ]
