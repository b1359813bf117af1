"""Benchmarks of training speed with a mixture of experts and with the gated delta rule."""

from speed import beside_the_trainer, write_adapter

GRANITE_MOE = "ibm-granite/granite-3.1-1b-a400m-instruct"
ATTENTION = ["q_proj", "k_proj", "v_proj", "o_proj"]
# batched_mm copies an expert's weights for each token, which takes more memory than a workstation has.
EXPERTS = {f", {name} experts": [f"--experts={name}"] for name in ("eager", "grouped_mm")}


def experts(arguments, folder):
    """LoRA on the attention and the experts of Granite 3.1 1B-A400M, against peft"""
    arguments.model = GRANITE_MOE
    stacked = ["experts.gate_up_proj", "experts.down_proj"]
    lora = write_adapter(arguments, folder, target_modules=ATTENTION, target_parameters=stacked)
    beside_the_trainer(arguments, folder, lora, variants=EXPERTS)


def frozen_experts(arguments, folder):
    """the same with LoRA on the attention only"""
    arguments.model = GRANITE_MOE
    beside_the_trainer(arguments, folder, write_adapter(arguments, folder, target_modules=ATTENTION), variants=EXPERTS)


def qwen3_5(arguments, folder):
    """full fine-tuning of four random layers of Qwen3.5-0.8B's shape, with the vocabulary of --model"""
    import torch  # Imported late: these take seconds.
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    config = AutoConfig.for_model(
        "qwen3_5_text",
        vocab_size=len(tokenizer),
        hidden_size=1024,
        intermediate_size=3584,
        num_hidden_layers=4,
        num_attention_heads=8,
        num_key_value_heads=2,
        linear_num_value_heads=16,
        tie_word_embeddings=True,
    )
    torch.manual_seed(0)
    arguments.model = str(folder / "qwen3.5-small")
    AutoModelForCausalLM.from_config(config).save_pretrained(arguments.model)
    tokenizer.save_pretrained(arguments.model)
    # Without its optional kernels, transformers refuses packed samples for this family.
    beside_the_trainer(arguments, folder, packs=False)
