"""Each objective's loss, metrics and gradients equal TRL's, in every step.

TRL takes a step as one micro-batch, and Trainyard as several. After the first step the policy differs from the
reference, and the last step repeats rows whose reference values were kept.
"""

import adapters
import objectives
import pytest
from families import slow_except
from objective_checks import assert_metrics_agree, assert_steps_agree
from settings import LORA

VARIANTS = {
    "dpo": {},
    "dpo-ipo": {"objective.loss": "ipo", "objective.beta": 0.4},
    "dpo-sft": {"objective.sft_weight": 0.3, "objective.beta": 0.2},
    "orpo": {},
    "orpo-beta": {"objective.beta": 0.7},
    "simpo": {},
    "simpo-all": {
        "objective.beta": 2.0,
        "objective.gamma": 0.8,
        "objective.label_smoothing": 0.2,
        "objective.sft_weight": 0.3,
    },
    "kto": {},
    "kto-weights": {"objective.beta": 0.2, "objective.desirable_weight": 1.6, "objective.undesirable_weight": 0.7},
    "distill": {},
    "distill-forward": {"objective.beta": 0},
    "distill-skewed": {"objective.beta": 0.2},
    "distill-reverse": {"objective.beta": 1},
    "grpo": {},
    "grpo-kl": {"objective.beta": 0.5, "objective.temperature": 1.4},
}
CASES = [(variant, method) for variant in VARIANTS for method in ("full", "lora")]
CASES += [(variant, "adapter") for variant in ("dpo", "kto", "grpo-kl")]
QUICK = [
    ("dpo", "adapter"),
    ("orpo-beta", "full"),
    ("simpo-all", "lora"),
    ("kto-weights", "full"),
    ("distill-skewed", "lora"),
    ("grpo-kl", "full"),
]


def method_settings(lab, method, model, folder):
    if method == "adapter":
        return {"model.lora.adapter": adapters.write_adapter(lab, folder, model, target_modules=["v_proj", "up_proj"])}
    return LORA if method == "lora" else {}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("variant", "method"), slow_except(QUICK, CASES))
def test_every_step_equals_trls(lab, tmp_path, variant, method):
    import trl_oracle  # Imported late, since it takes seconds.

    task, model = variant.partition("-")[0], objectives.model(lab)
    changes = {**objectives.settings_for(lab, task), **VARIANTS[variant], "train.micro_batch_size": 1}
    run = lab.train(model, changes | method_settings(lab, method, model, tmp_path / "adapter"))
    steps = trl_oracle.expected_steps(run, tmp_path)

    assert_steps_agree(run, steps)
    if task != "grpo":
        # The first epoch's validation has the rows and the weights of the step after it.
        (row,) = (row for row in run.metrics("validation") if row["step"] == objectives.STEPS - 1)
        assert_metrics_agree(row, steps[-1].metrics)
    if task == "kto" or variant == "grpo-kl":
        assert any(row["kl"] > 1e-3 for row in run.metrics()), "the KL term must matter"
    if task == "grpo":
        assert any(0 < row["truncated_completions"] < 1 for row in run.metrics())
