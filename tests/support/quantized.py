"""Models whose matrices bitsandbytes has quantized to NF4."""

import copy

import materials
import reference
from bitsandbytes.functional import dequantize_4bit, quantize_4bit
from product import Run


def whole_blocks_config():
    """Every matrix is a multiple of the block size, though not every row is."""
    config = copy.deepcopy(materials.CONFIGS["llama-biased"])
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 24}
    config.update({"hidden_size": 96, "intermediate_size": 80, **heads})
    return config


def with_rounded_base(run, folder):
    """The run, as the reference should see it."""
    model = reference.load_model(run.settings["model.source"])
    rounded = [each for name, each in model.named_parameters() if ".layers." in name and each.dim() == 2]
    assert rounded and all(each.numel() % 64 == 0 for each in rounded)
    for each in rounded:
        # One block per row, since bitsandbytes' AVX-512 kernel uses the wrong scale for a block that spans two rows.
        blocks = quantize_4bit(each.data.view(-1, 64), blocksize=64, quant_type="nf4")
        each.data = dequantize_4bit(*blocks).view_as(each)
    model.save_pretrained(folder)
    reference.AutoTokenizer.from_pretrained(run.settings["model.source"]).save_pretrained(folder)
    return Run(run.folder, {**run.settings, "model.source": folder})
