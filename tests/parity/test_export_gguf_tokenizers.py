"""llama.cpp gets the ids of transformers from the exported tokenizers of the newer families."""

import materials
import pytest
from gguf_checks import assert_same_ids, export, field
from gguf_materials import gemma_tokenizer, sentencepiece_bpe, write_case
from gguf_readers import llama_cpp
from huggingface_hub import snapshot_download
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, processors
from transformers import LlamaConfig, PreTrainedTokenizerFast

pytestmark = pytest.mark.slow
CHAT = [{"role": "user", "content": "Which line?"}, {"role": "assistant", "content": "The 7:15."}] * 2


def write_around(tokenizer, folder):
    """Writes the smallest model that has a row for each token."""
    sizes = {"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1}
    ids = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    materials.write_model("", folder, LlamaConfig(vocab_size=len(tokenizer) + 3, **sizes, **ids))
    (folder / "chat_template.jinja").unlink()
    tokenizer.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("splitter", ["qwen35", "gpt-4o", "smaug-bpe"])
def test_byte_level_splitters(splitter, tmp_path):
    source = write_case("llama2", tmp_path / "model", splitter)
    notices = export(source, tmp_path / "model.gguf")["notices"]
    assert bool(notices) == (splitter == "gpt-4o")
    assert field(tmp_path / "model.gguf", "tokenizer.ggml.pre") == splitter
    with llama_cpp(tmp_path / "model.gguf") as server:
        assert_same_ids(server, materials.tokenizer_of(source).encode, notices)


def test_gemma_from_its_tokenizer_json(tmp_path):
    tokenizer = gemma_tokenizer(tmp_path)
    assert export(write_around(tokenizer, tmp_path / "model"), tmp_path / "model.gguf")["notices"] == []
    with llama_cpp(tmp_path / "model.gguf") as server:
        assert_same_ids(server, tokenizer.encode, [])
        ids = tokenizer.convert_tokens_to_ids(["a", "▁▁", "<0x41>", "<|channel>"])
        assert server.ask("/detokenize", tokens=ids)["content"] == "a  A<|channel>"


def test_phi3_strips_the_spaces_after_its_tokens_under_any_file_name(tmp_path):
    backend = Tokenizer(models.BPE(**sentencepiece_bpe(tmp_path), byte_fallback=True, fuse_unk=True, unk_token="<unk>"))
    backend.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    backend.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    backend.post_processor = processors.TemplateProcessing("$A")
    backend.add_special_tokens(["<unk>", "<s>", "<|endoftext|>"])
    stripping = ["</s>", "<|im_start|>", "<|im_end|>"]
    backend.add_special_tokens([AddedToken(text, rstrip=True, normalized=False) for text in stripping])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", eos_token="<|endoftext|>")
    assert export(write_around(tokenizer, tmp_path / "model"), tmp_path / "tickets.gguf")["notices"] == []
    with llama_cpp(tmp_path / "tickets.gguf") as server:
        assert_same_ids(server, tokenizer.encode, [])


def test_another_tokenizer_keeps_its_spaces_in_a_file_named_after_phi3(tmp_path):
    source = write_case("gpt2", tmp_path / "model")
    export(source, tmp_path / "my-Phi3.gguf")
    with llama_cpp(tmp_path / "my-Phi3.gguf") as server:
        assert_same_ids(server, materials.tokenizer_of(source).encode, [])


@pytest.mark.parametrize(
    "name",
    [
        "ibm-granite/granite-3.1-1b-a400m-instruct",
        "ibm-granite/granite-3.3-2b-instruct",
        "allenai/OLMo-2-0425-1B-Instruct",
        "HuggingFaceTB/SmolLM3-3B",
    ],
)
def test_real_tokenizers(name, tmp_path):
    try:
        folder = snapshot_download(name, allow_patterns=["tokenizer*.json", "chat_template.jinja"])
    except Exception as error:
        pytest.skip(f"{name} could not be downloaded: {error}")
    tokenizer = materials.tokenizer_of(folder)
    export(write_around(tokenizer, tmp_path / "model"), tmp_path / "model.gguf")
    chat = [{"role": "system", "content": "Be brief. /system_override"}, *CHAT[:3]]
    with llama_cpp(tmp_path / "model.gguf") as server:
        assert_same_ids(server, tokenizer.encode, [])
        assert server.chat_ids(chat) == tokenizer.apply_chat_template(chat, add_generation_prompt=True).input_ids
