"""llama.cpp and Ollama load GGUF exports and agree with the checkpoint."""

import json

import gguf
import materials
import numpy as np
import pytest
import reference
import torch
from gguf_checks import assert_same_ids, export, field
from gguf_materials import CASES, NUMBERS, ROWS, write_case, write_first_qwen
from gguf_readers import llama_cpp, ollama
from product import trainyard, trainyard_fails
from safetensors.torch import load_file, save_file
from settings import LORA
from text_probe import running_probe
from tokenizer_materials import PROSE
from transformers import AutoTokenizer, PreTrainedTokenizerFast

probe = pytest.fixture(running_probe, name="probe")

QUESTION = " ".join(PROSE[:4])[:300]
SYSTEM = {"role": "system", "content": "Be brief."}
TURNS = [
    {"role": "assistant" if index % 2 else "user", "content": content}
    for index, content in enumerate(["Which line?", "The 7:15.", 'To "Zürich"?', "Yes {1}.", "When?"])
]
CHATS = [TURNS[:1], [SYSTEM, *TURNS[:1]], TURNS[:3], TURNS, [SYSTEM, *TURNS]]


def assert_same_reply(server, source, question=QUESTION, count=12):
    """Returns Trainyard's answer."""
    answer = json.loads(
        trainyard("generate", source, question, "--max-new-tokens", count, "--json", "--precision", "fp32")
    )
    reply = server.continue_greedily(answer["prompt_ids"], count)
    assert len(answer["ids"]) >= 5, "a short reply shows little"
    # llama.cpp lists the token that it stopped at.
    assert reply["tokens"][: len(answer["ids"])] == answer["ids"]
    assert (reply["stop_type"] == "eos") == (answer["ending"] == "stop")
    return answer


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Provides each case's model folder, its fp32 GGUF file and the export's report."""
    done = {}

    def export_once(case):
        if case not in done:
            folder = tmp_path_factory.mktemp(case)
            source = write_case(case, folder / "model")
            done[case] = source, folder / "my model.gguf", export(source, folder / "my model.gguf")
        return done[case]

    return export_once


@pytest.mark.parametrize("case", CASES)
def test_llama_cpp_agrees_in_ids_probabilities_and_greedy_tokens(exported, probe, case):
    source, file, report = exported(case)
    probe.load(source)
    assert report["difference"]["weights"] == report["difference"]["logits"] == 0
    with llama_cpp(file) as server:
        # Mistral's GGUF tokenizer matches only on chats, as the export's notice says.
        if case != "mistral":
            assert_same_ids(server, lambda text: probe.ask("encode", text=text, special=True)["ids"], report["notices"])
        for chat in CHATS:
            assert server.chat_ids(chat) == probe.ask("prompt", messages=chat)["ids"]
        ids = assert_same_reply(server, source)["prompt_ids"]
        # Force a letter, since llama.cpp reports nothing for a partial UTF-8 character.
        reply = server.continue_greedily(ids, 1, n_probs=ROWS, logit_bias=[["e", 100]])
    found = {entry["id"]: entry["logprob"] for entry in reply["completion_probabilities"][0]["top_logprobs"]}
    with torch.no_grad():
        expected = reference.load_model(source)(input_ids=torch.tensor([ids])).logits[0, -1].log_softmax(0)
    # llama.cpp computes GELU with an fp16 lookup table.
    tolerance = 5e-3 if case == "gpt2" else 2e-4
    torch.testing.assert_close(torch.tensor([found[row] for row in range(ROWS)]), expected, rtol=0, atol=tolerance)


def test_first_generation_qwen_runs_as_qwen2(probe, tmp_path):
    source = write_first_qwen(tmp_path / "model")
    notices = export(source, tmp_path / "qwen.gguf")["notices"]
    assert "ignore_merges, so up to 1 of its words" in notices[-1]
    probe.load(source)
    with llama_cpp(tmp_path / "qwen.gguf") as server:
        assert_same_ids(server, lambda text: probe.ask("encode", text=text, special=True)["ids"], notices)
        assert server.chat_ids(CHATS[-1]) == probe.ask("prompt", messages=CHATS[-1])["ids"]
        assert_same_reply(server, source)


def test_the_vocabulary_has_a_typed_token_for_each_row(exported):
    kind = gguf.TokenType
    for case, expected in {
        "qwen2": {"<|im_end|>": kind.CONTROL, "<think>": kind.USER_DEFINED, "a": kind.NORMAL, "[PAD927]": kind.UNUSED},
        "llama2": {"<s>": kind.CONTROL, "<unk>": kind.UNKNOWN, "<0x0A>": kind.BYTE, "▁the": kind.NORMAL},
    }.items():
        tokens, types = (field(exported(case)[1], f"tokenizer.ggml.{key}") for key in ("tokens", "token_type"))
        assert len(set(tokens)) == len(types) == ROWS
        assert {token: types[tokens.index(token)] for token in expected} == expected
    # The tokenizer's EOS token differs from the template's end-of-turn token.
    assert [field(exported("qwen2")[1], f"tokenizer.ggml.{role}_token_id") for role in ("eos", "eot")] == [0, 2]


def test_what_llama_cpp_would_ignore_is_reported(exported):
    notices = {case: " ".join(exported(case)[2]["notices"]) for case in CASES}
    assert [case for case in CASES if notices[case]] == ["mistral", "qwen2", "qwen3"]
    assert "combining marks" in notices["qwen3"]
    assert "NFC" in notices["qwen2"]
    assert "sliding window" in notices["mistral"] and "begin plain text with a space" in notices["mistral"]
    assert field(exported("mistral")[1], "llama.context_length") == 512


def test_a_pre_tokenizer_that_llama_cpp_lacks_is_rejected(tmp_path):
    source = write_case("gpt2", tmp_path / "model", "unknown")
    result = trainyard_fails(2, "export", source, "--format", "gguf", "--out", tmp_path / "out/model.gguf")
    assert r"\p{L}{1,4}" in result.stderr
    assert not (tmp_path / "out").exists()


def test_low_precision_types_equal_the_gguf_packages_bit_for_bit(tmp_path):
    source = write_case("llama3", tmp_path / "model")
    weights = load_file(source / "model.safetensors")
    table = weights["model.embed_tokens.weight"]
    # Rounding ties, values just below the ties, a block of zeros, and scales too small for fp16.
    table[0] = torch.arange(64) - 31.5
    table[1] = torch.nextafter(table[0], torch.zeros(64))
    table[:2, ::32], table[2], table[3] = 127, 0, table[3] * 1e-6
    save_file(weights, source / "model.safetensors")

    export(source, tmp_path / "f32.gguf")
    exact = {tensor.name: tensor.data for tensor in gguf.GGUFReader(tmp_path / "f32.gguf").tensors}
    kind = gguf.GGMLQuantizationType
    for dtype in (kind.F16, kind.BF16, kind.Q8_0):
        file = tmp_path / f"{dtype.name.lower()}.gguf"
        report = export(source, file, file.stem)
        assert report["files"] == [str(file), str(file.with_suffix(".Modelfile"))]
        assert field(file, "general.file_type") == gguf.LlamaFileType[f"MOSTLY_{dtype.name}"]
        largest = 0
        for tensor in gguf.GGUFReader(file).tensors:
            values = exact[tensor.name]
            unfit = dtype == kind.Q8_0 and values.shape[-1] % 32
            assert tensor.tensor_type == (kind.F32 if values.ndim == 1 else kind.F16 if unfit else dtype)
            assert tensor.data.tobytes() == gguf.quantize(values, tensor.tensor_type).tobytes(), tensor.name
            largest = max(largest, np.abs(gguf.dequantize(tensor.data, tensor.tensor_type) - values).max())
        assert report["difference"]["weights"] == pytest.approx(largest)
    assert "2 matrices are stored in fp16" in report["notices"][0]
    assert (tmp_path / "Modelfile").read_text().startswith("FROM ./f32.gguf\n")


def test_a_lora_run_on_a_preset_goes_into_a_folder(lab, ollama_server, tmp_path):
    rows = [{"prompt": f"Row {row}?", "completion": "It leaves at dawn."} for row in range(10)]
    data = materials.write_rows(tmp_path / "rows.jsonl", rows)
    run = lab.train("preset:tiny-llama", {**LORA, "data.train": data, "data.validation": data, "train.epochs": 5})
    report = export(run.folder, tmp_path / "export")
    assert report["files"] == [str(tmp_path / "export" / name) for name in ("Modelfile", "model.gguf")]
    with llama_cpp(tmp_path / "export/model.gguf") as server:
        assert server.tokenize(NUMBERS + "é<|im_end|>") == [*(NUMBERS + "é").encode(), 258]
        answer = assert_same_reply(server, run.folder, "Row 3?")
        assert server.chat_ids([{"role": "user", "content": "Row 3?"}]) == answer["prompt_ids"]
    ollama_server.create("preset", tmp_path / "export/Modelfile")
    reply = ollama_server.chat("preset", [{"role": "user", "content": "Row 3?"}], 12)
    assert (reply["prompt_eval_count"], reply["message"]["content"]) == (len(answer["prompt_ids"]), answer["text"])


@pytest.fixture(scope="module")
def ollama_server(tmp_path_factory):
    with ollama(tmp_path_factory.mktemp("ollama")) as server:
        yield server


@pytest.mark.parametrize("case", ["llama2", "llama3", "qwen2"])
def test_ollama_renders_chats_as_the_template_does(exported, ollama_server, case):
    source, _, report = exported(case)
    ollama_server.create(case, report["files"][1])
    tokenizer = AutoTokenizer.from_pretrained(source)
    for chat in CHATS:
        expected = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        # Ollama adds that token by itself.
        assert ollama_server.render(case, chat) == expected.removeprefix(tokenizer.bos_token)
    stop = "</s>" if case == "llama2" else "<|im_end|>"
    assert f'"{stop}"' in ollama_server.ask("/api/show", model=case)["parameters"].replace(r"\u003c", "<")


def test_ollama_gets_a_template_with_braces_and_quotes_or_none_for_an_uneven_one(ollama_server, tmp_path):
    source = write_case("gpt2", tmp_path / "model")
    quoted = r"""{% for m in messages %}{{ '{{"' + m.role + '": ' + '"' * 3 + m.content + '"}}\n' }}{% endfor %}"""
    (source / "chat_template.jinja").write_text(quoted + "{% if add_generation_prompt %}{{ '{' }}{% endif %}")
    ollama_server.create("quoted", export(source, tmp_path / "quoted.gguf")["files"][1])
    expected = AutoTokenizer.from_pretrained(source).apply_chat_template(
        CHATS[-1], add_generation_prompt=True, tokenize=False
    )
    assert ollama_server.render("quoted", CHATS[-1]) == expected

    (source / "chat_template.jinja").write_text("{% for m in messages %}{{ loop.index }} {{ m.content }};{% endfor %}")
    assert "no TEMPLATE" in export(source, tmp_path / "uneven.gguf")["notices"][0]
    assert "TEMPLATE" not in (tmp_path / "uneven.Modelfile").read_text()


TOOL_TEMPLATE = """\
{% if tools %}<|im_start|>tools{% for tool in tools %}{{ '\n' ~ tool | tojson }}{% endfor %}<|im_end|>{% endif %}
{% for m in messages %}
{% if m.role != 'tool' or messages[loop.index0 - 1].role != 'tool' %}<|im_start|>{{ m.role }}{% endif %}
{{ '\n' ~ m.content if m.content }}
{%- for call in m.tool_calls or [] %}
{{ '\n<call>{"name": "' ~ call.function.name ~ '", "arguments": ' ~ call.function.arguments | tojson ~ '}</call>' }}
{%- endfor %}
{% if m.role != 'tool' or loop.last or messages[loop.index0 + 1].role != 'tool' %}<|im_end|>{% endif %}
{% endfor %}
{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"""


def tool(name):
    """Orders the keys as Ollama prints them."""
    parameters = {"type": "object", "required": ["to"], "properties": {"to": {"type": "string"}}}
    return {"type": "function", "function": {"name": name, "description": "Asks.", "parameters": parameters}}


def calling(*names, content=""):
    calls = [{"type": "function", "function": {"name": name, "arguments": {"to": "Bern"}}} for name in names]
    return {"role": "assistant", "content": content, "tool_calls": calls}


RESULT = {"role": "tool", "content": "7:15"}
TOOL_CHATS = [
    TURNS[:1],
    [SYSTEM, TURNS[0], calling("times"), RESULT],
    [TURNS[0], calling("times", "fares", "times", content="Wait."), RESULT, RESULT, RESULT, *TURNS[1:]],
]


def sampling_of(server, name):
    lines = (line.split(maxsplit=1) for line in server.ask("/api/show", model=name)["parameters"].splitlines())
    return {key: float(value) for key, value in lines if key != "stop"}


def test_the_modelfile_has_the_templates_tools_and_the_models_sampling(ollama_server, tmp_path):
    source = write_case("qwen2", tmp_path / "model")
    (source / "chat_template.jinja").write_text(TOOL_TEMPLATE)
    sampling = {"temperature": 0.7, "top_k": 20, "top_p": 0.8}
    (source / "generation_config.json").write_text(
        json.dumps({**sampling, "do_sample": True, "repetition_penalty": 1.05})
    )
    ollama_server.create("tools", export(source, tmp_path / "tools.gguf")["files"][1])
    assert "tools" in ollama_server.ask("/api/show", model="tools")["capabilities"]
    assert sampling_of(ollama_server, "tools") == {**sampling, "min_p": 0, "repeat_penalty": 1.05}

    def compact(text):
        """Ollama's JSON has no spaces."""
        return text.replace('": ', '":').replace(', "', ',"')

    tokenizer = AutoTokenizer.from_pretrained(source)
    for chat in TOOL_CHATS:
        for tools in (None, [tool("times"), tool("fares")]):
            expected = tokenizer.apply_chat_template(chat, tools=tools, add_generation_prompt=True, tokenize=False)
            assert compact(ollama_server.render("tools", chat, tools=tools)) == compact(expected)


def test_a_pretraining_run_has_no_chat_template(lab, ollama_server, tmp_path):
    data = materials.write_rows(tmp_path / "texts.jsonl", materials.documents(9, seed=1))
    changes = {"task": "pretrain", "data.train": data, "data.validation": data, "data.max_length": 64}
    run = lab.train("preset:tiny-llama", {**changes, "train.max_steps": 3})
    file, modelfile = export(run.folder, tmp_path / "base.gguf")["files"]
    assert "tokenizer.chat_template" not in gguf.GGUFReader(file).fields
    ollama_server.create("base", modelfile)
    assert ollama_server.render("base", TURNS[:1]) == TURNS[0]["content"]
    greedy = {"temperature": 0, "top_k": 50, "top_p": 1, "min_p": 0, "repeat_penalty": 1}
    assert sampling_of(ollama_server, "base") == greedy


def test_exports_prompt_with_the_template_arguments_of_training(lab, ollama_server, tmp_path):
    (template := tmp_path / "template.jinja").write_text("{% if brief %}Be brief.{% endif %}" + TOOL_TEMPLATE)
    changes = {**LORA, "model.template": template, "model.template_kwargs": {"brief": True}, "train.max_steps": 3}
    run = lab.train("llama-tied", changes)
    trainyard("export", run.folder, "--format", "peft", "--out", tmp_path / "peft")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "peft")
    expected = tokenizer.apply_chat_template(TURNS, add_generation_prompt=True, tokenize=False)
    assert expected.startswith("Be brief.<|im_start|>")
    ollama_server.create("brief", export(run.folder, tmp_path / "brief.gguf")["files"][1])
    assert ollama_server.render("brief", TURNS) == expected


@pytest.mark.parametrize(
    ("name", "dtype"), [("HuggingFaceTB/SmolLM2-135M-Instruct", "bf16"), ("openai-community/gpt2", "f32")]
)
@pytest.mark.slow
def test_real_models_agree_in_llama_cpp_and_ollama(ollama_server, name, dtype, tmp_path):
    folder = reference.require_download(name)
    # AutoTokenizer would replace SmolLM2's pre-tokenizer with GPT-2's.
    tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)
    question = "What is the capital of France?"
    report = export(folder, tmp_path / "real.gguf", dtype)
    assert report["notices"] == []
    with llama_cpp(tmp_path / "real.gguf") as server:
        assert_same_ids(server, lambda text: tokenizer(text).input_ids, [])
        answer = assert_same_reply(server, folder, question)
    ollama_server.create("real", tmp_path / "Modelfile")
    reply = ollama_server.chat("real", [{"role": "user", "content": question}], 12, keep_alive=0)
    assert reply["prompt_eval_count"] == len(answer["prompt_ids"])
    assert reply["message"]["content"] == answer["text"]
    (tmp_path / "real.gguf").unlink()
