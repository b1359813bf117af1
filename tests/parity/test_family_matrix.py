"""Each family in families.py matches transformers, in every layout. Only Trainyard packs the samples."""

import shutil

import families
import layout_checks
import materials
import pytest
import reference
from families import EVERY_FAMILY, MOSTLY_SLOW
from layout_checks import SMALL_CHUNKS, assert_equals_plain
from materials import tokenizer_of
from model_checks import PROMPT, assert_logits_agree, check_generation, check_gradients, on_token_rows, with_config
from product import Run, assert_same_run, trainyard
from settings import BF16, DROPOUT, LORA, RECOMPUTE, layout, pipeline, placed

base = layout_checks.base


@pytest.mark.parametrize("name", EVERY_FAMILY)
def test_gradients_equal_transformers(lab, name):
    check_gradients(lab.train(name, on_token_rows(lab)))


@pytest.mark.parametrize("name", EVERY_FAMILY)
def test_logits_and_cached_generation_equal_transformers(lab, name, tmp_path):
    folder = lab.model(name)
    tokenizer = tokenizer_of(folder)
    check_generation(
        folder, ["--raw"], tokenizer(PROMPT)["input_ids"], reference.load_model(folder), tokenizer, tmp_path
    )


@pytest.mark.parametrize("name", MOSTLY_SLOW)
def test_lora_gradients_equal_peft(lab, name):
    check_gradients(lab.train(name, {**on_token_rows(lab), **LORA}))


@pytest.mark.parametrize("name", MOSTLY_SLOW)
def test_three_ranks_with_zero_3_equal_transformers(lab, name):
    check_gradients(lab.train(name, {**on_token_rows(lab), **layout(3, zero=3), **SMALL_CHUNKS}))


@pytest.mark.parametrize("name", MOSTLY_SLOW)
def test_a_pipeline_with_recomputation_equals_transformers(lab, name):
    layers = families.config_of(name).num_hidden_layers
    # The cuts come after the embedding and before the last layer, so every carried value crosses one.
    stages = {**pipeline(3, micro_batch_size=2), "parallel.stage_blocks": [1, layers - 1, 2]}
    check_gradients(lab.train(name, {**on_token_rows(lab), **stages, **RECOMPUTE}))


@pytest.mark.slow
@pytest.mark.parametrize("name", EVERY_FAMILY)
def test_offload_and_generation_on_a_pipeline_equal_one_process(lab, base, name):
    run = lab.train(name, {**base, **LORA, **pipeline(2, replicas=2), **placed("cpu")})
    assert_equals_plain(run, lab.train(name, {**base, **LORA, **layout(1, zero=0, micro_batch_size=1)}))


@pytest.mark.slow
@pytest.mark.parametrize("name", EVERY_FAMILY)
def test_a_resumed_run_is_identical(lab, name, tmp_path):
    changes = {**BF16, **DROPOUT, "train.max_steps": 3, "model.quantize": "nf4"}
    whole = lab.train(name, changes)
    resumed = Run(shutil.copytree(whole.folder, tmp_path / "run"), whole.settings)
    for step in (3, 2):
        shutil.rmtree(resumed.checkpoint(step))
    trainyard("resume", resumed.folder)
    assert [event["step"] for event in resumed.events("resumed")] == [1]
    assert_same_run(resumed, whole)


def test_lora_on_only_a_late_layer_ignores_the_values_that_pass_through_it(lab):
    targets = {"model.lora.targets": ["layers.1.self_attn.k_proj"]}
    check_gradients(lab.train("gemma4", {**on_token_rows(lab), **LORA, **targets, **RECOMPUTE}))


def test_no_weight_decay_shrinks_gemma_4s_layer_scalars(lab):
    run = lab.train("gemma4", {**on_token_rows(lab), "optimizer.decay_all": True})
    first, second = (run.tensors(step)["model.layers.0.layer_scalar"] for step in (1, 2))
    assert first == second == reference.load_model(lab.model("gemma4")).model.layers[0].layer_scalar


def test_longrope_follows_each_samples_own_length(lab):
    config = families.config_of("phi3", original_max_position_embeddings=32)
    materials.write_model("longrope", lab.folder / "longrope", config)
    check_gradients(lab.train("longrope", on_token_rows(lab)))


OLDER_FIELDS = {
    "gemma3": (
        ["rope_parameters", "layer_types"],
        {
            "rope_theta": 7000,
            "rope_local_base_freq": 90,
            "rope_scaling": {"rope_type": "linear", "factor": 3.0},
            "sliding_window_pattern": 2,
        },
    ),
    "gemma4-moe": (["per_layer_config"], {"global_head_dim": 16, "num_global_key_value_heads": 1}),
    "qwen3.5": (["layer_types"], {"full_attention_interval": 2}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", OLDER_FIELDS)
def test_the_fields_of_published_configs_mean_the_same(lab, name, tmp_path):
    without, fields = OLDER_FIELDS[name]
    folder = with_config(lab.model(name), tmp_path / "model", without, **fields)
    assert_logits_agree(folder, reference.load_model(folder), tmp_path)


@pytest.mark.parametrize(("targets", "is_named"), [(["q_proj", "v_proj"], True), (["q_proj", "out_proj"], False)])
def test_targets_that_miss_the_delta_rule_get_a_notice(lab, targets, is_named):
    plan = lab.check("preset:tiny-qwen3.5", {"model.lora.targets": targets})
    assert ("leaves out this model's linear attention" in str(plan["notices"])) == is_named
