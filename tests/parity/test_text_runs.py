"""Full runs on model folders that have no tokenizer.json."""

import shutil

import materials
import pytest
import torch
from product import trainyard
from tokenizer_materials import LLAMA, train_sentencepiece
from tool_chats import CHATS, QWEN_CHATS, TEMPLATES, TOOLS
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig


def test_a_run_on_tool_calls_with_a_sentencepiece_model_has_transformers_loss(lab, tmp_path):
    folder = tmp_path / "model"
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=900, hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2
    )
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    train_sentencepiece(folder, **LLAMA, control_symbols=["<|start|>", "<|eot|>"])
    (folder / "chat_template.jinja").write_text(TEMPLATES["qwen3"])
    chats = [CHATS[0], CHATS[1], QWEN_CHATS[2]]
    rows = materials.write_rows(tmp_path / "rows.jsonl", [{"messages": chat, "tools": TOOLS} for chat in chats])
    changes = {"model.source": folder, "data.train": rows, "data.validation": rows, "train.epochs": 3}
    run = lab.train_anew("preset:", changes)

    # The run folder has its own copy of every file that it needs.
    pieces = (folder / "tokenizer.model").read_bytes()
    shutil.rmtree(folder)
    trainyard("export", run.folder, "--format", "hf", "--out", tmp_path / "export")
    assert (tmp_path / "export/tokenizer.model").read_bytes() == pieces
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "export")
    model = AutoModelForCausalLM.from_pretrained(tmp_path / "export", dtype=torch.float32)
    losses = []
    for chat in chats:
        marked = tokenizer.apply_chat_template(chat, tools=TOOLS, return_assistant_tokens_mask=True)
        ids, mask = torch.tensor(marked["input_ids"]), torch.tensor(marked["assistant_masks"], dtype=torch.bool)
        losses.append(
            torch.nn.functional.cross_entropy(model(ids[None]).logits[0, :-1], ids[1:], reduction="none")[mask[1:]]
        )
    assert run.metrics("validation")[-1]["loss"] == pytest.approx(torch.cat(losses).mean().item(), abs=1e-5)
