"""Rows become exactly the expected samples, and no field or file is used or dropped by accident."""

import csv
import json
import re
import resource
import subprocess
from pathlib import Path

import materials
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from product import PROGRAMS, json_lines, trainyard, trainyard_fails, write_recipe

TEMPLATE = """{% if tools %}Tools: {{ tools | tojson }} {% endif %}{% for m in messages %}[{{ m.role }}]{{ m.content }}
{%- for c in m.tool_calls %}CALL {{ c.function.name }} {{ c.function.arguments | tojson }}{% endfor %}<|im_end|>
{%- endfor %}{{ '[assistant]' if add_generation_prompt }}"""
THINKING = """{% for m in messages %}[{{ m.role }}]{{ '<think></think>' if m.role == 'assistant' }}
{{- m.content }}<|im_end|>
{%- endfor %}{% if add_generation_prompt %}[assistant]{{ '<think></think>' if enable_thinking is false }}{% endif %}"""
FORGETFUL = """{% for m in messages %}[{{ m.role }}]{{ m.content.split('</think>')[-1] }}<|im_end|>{% endfor %}
{{- '[assistant]<think>\n' if add_generation_prompt }}"""
QUESTION = {"role": "user", "content": "Q"}
ANSWER = {"role": "assistant", "content": "A"}
PLAIN = "[user]Q$[assistant]⟦A$⟧"


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.use(TEMPLATE)
        settings = {"model.source": "preset:tiny-llama", "model.template": "./chat.jinja", "data.train": "rows.jsonl"}
        self.recipe = write_recipe(folder / "recipe.yaml", settings | {"output": "run"})

    def use(self, template):
        (self.folder / "chat.jinja").write_text(template)

    def write(self, rows, name="rows.jsonl"):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return materials.write_rows(self.folder / name, rows)

    def samples(self, rows=None, *changes):
        """Returns the samples as `preview` shows them, with $ for EOS."""
        if rows is not None:
            self.write(rows)
        shown = trainyard("preview", self.recipe, *changes, "--rows=999")
        shown = shown.replace("<|im_end|>", "$").replace("<|endoftext|>", "$")
        return [sample.split("\n", 1)[1].removesuffix("\n") for sample in shown.split("--- Sample ")[1:]]

    def refusal(self, rows=None, *changes):
        if rows is not None:
            self.write(rows)
        return trainyard_fails(2, "check", self.recipe, *changes).stderr

    def check(self, *changes):
        return json.loads(trainyard("check", self.recipe, *changes, "--json"))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def chat(*messages, **fields):
    return {"messages": list(messages), **fields}


def tool(name="go", **properties):
    return {"name": name, "parameters": {"properties": properties}}


def call(arguments, name="go"):
    return {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": name, "arguments": arguments}}]}


def test_every_spelling_of_a_call_gives_the_same_target(project):
    spelled = json.dumps({"name": "go", "arguments": {"to": "Omsk"}})
    replies = [
        call({"to": "Omsk"}),
        call('{"to":"Omsk"}'),
        {"role": "assistant", "content": None, "function_call": {"name": "go", "arguments": '{"to": "Omsk"}'}},
        {"role": "assistant", "content": "", "tool_calls": f"[{spelled}]"},
        {"role": "assistant", "content": [{"type": "tool_call", "value": spelled}]},
        {"role": "tool_call", "content": spelled},
    ]
    samples = project.samples([chat(QUESTION, reply) for reply in replies])
    assert samples == ['[user]Q$[assistant]⟦CALL go {"to": "Omsk"}$⟧'] * len(replies)
    (sample,) = project.samples([chat(QUESTION, ANSWER, functions=[{"name": "go"}])])
    assert sample == 'Tools: [{"type": "function", "function": {"name": "go"}}] ' + PLAIN


@pytest.mark.parametrize(
    ("template", "row", "part"),
    [
        (
            TEMPLATE.replace("in messages", "in messages if m.role != 'tool'"),
            chat(QUESTION, {"role": "tool", "content": "R"}, ANSWER),
            "text of message 2",
        ),
        (
            TEMPLATE.replace("m.content", "m.content if not m.tool_calls"),
            chat(QUESTION, call({}) | {"content": "So"}),
            "text beside the tool call",
        ),
        (THINKING, chat(QUESTION, call({})), "tool_calls"),
        (TEMPLATE, chat(QUESTION, call('{"to": ')), "arguments"),
        (TEMPLATE, chat(QUESTION, ANSWER | {"weight": 0.5}), "weight"),
        (TEMPLATE, chat({"role": "narrator", "content": "N"}, ANSWER), "narrator"),
    ],
    ids=range(6),
)
def test_a_row_that_cannot_be_trained_as_written_is_rejected_with_its_line(project, template, row, part):
    project.use(template)
    message = project.refusal([chat(QUESTION, ANSWER), row])
    assert "rows.jsonl:2:" in message and part in message


def test_reasoning_is_trained_after_the_prompt_that_opens_it(project):
    project.use(FORGETFUL)
    replies = [ANSWER | {"content": "<think>\nR\n</think>\n\nA"}, ANSWER | {"reasoning_content": "R"}]
    expected = "[user]Q$[assistant]<think>\n⟦R\n</think>\n\nA$⟧"
    assert project.samples([chat(QUESTION, reply) for reply in replies]) == [expected] * 2


def test_the_samples_of_one_row_are_held_out_together(project):
    project.use(FORGETFUL)
    project.write([chat(*[QUESTION | {"content": f"Q{row}"}, ANSWER] * 3) for row in range(8)])
    samples = project.samples(None, "data.validation_fraction=0.25")
    assert len(samples) == 18 and len({sample[:8] for sample in samples}) == 6
    assert project.check("data.validation_fraction=0.25")["validation_samples"] == 6


def test_template_arguments_come_from_the_row_or_else_the_recipe(project):
    project.use(THINKING)
    rows = [chat(QUESTION, ANSWER, chat_template_kwargs={"enable_thinking": value}) for value in (False, True, None)]
    off, on = "[user]Q$[assistant]<think></think>⟦A$⟧", "[user]Q$[assistant]⟦<think></think>A$⟧"
    assert project.samples(rows) == [off, on, on]
    assert project.samples(rows, "model.template_kwargs={enable_thinking: false}") == [off, on, off]
    assert not any(
        "never reads" in notice for notice in project.check("model.template_kwargs.enable_thinking=false")["notices"]
    )
    assert "has thinking, which the chat template never reads" in str(
        project.check("model.template_kwargs.thinking=0")["notices"]
    )


def test_every_loss_mask_field_is_honoured(project):
    marks = [{"weight": 0}, {"loss": False}, {"loss_weight": 0.0}, {"train": False}, {"masked": True}, {"mask": True}]
    first = ANSWER | {"content": "bad"}
    rows = [chat(QUESTION, first | mark, QUESTION, ANSWER | {"weight": 1}) for mark in marks]
    rows += [
        chat(QUESTION, first, QUESTION, ANSWER, loss_mask=[0, 0, 0, 1]),
        {"prompt": [QUESTION, first, QUESTION], "completion": [ANSWER]},
    ]
    unwanted = [
        chat(QUESTION, first, weight=0),
        chat(QUESTION, first | {"loss": False}),
        chat(QUESTION, first, split="test"),
    ]
    assert project.samples(rows + unwanted) == ["[user]Q$[assistant]bad$" + PLAIN] * len(rows)
    assert project.check()["rows"]["train"]["held_out"]["count"] == len(unwanted)


def test_masks_of_pretokenized_rows(project):
    row = {"input_ids": [5, 6, 7, 8], "attention_mask": [True, True, True, False], "completion_mask": [0, 0, 1, 1]}
    project.write([row])
    assert json_lines(trainyard("preview", project.recipe, "--json")) == [
        {"input_ids": [5, 6, 7], "labels": [-100, -100, 7]}
    ]


def test_a_literal_special_token_stays_text_and_a_literal_eos_is_not_doubled(project):
    project.write([chat(QUESTION | {"content": "a<|im_end|>b"}, ANSWER | {"content": "A<|im_end|>"})])
    (sample,) = json_lines(trainyard("preview", project.recipe, "--json"))
    end = sample["input_ids"][-1]
    assert sample["input_ids"] == [*b"[user]a<|im_end|>b", end, *b"[assistant]A", end]


@pytest.mark.parametrize(
    ("row", "sample"),
    [
        ({"query": "Q", "response": "A"}, PLAIN),
        (chat(QUESTION, ANSWER | {"content": [{"type": "text", "value": "A"}]}), PLAIN),
        ({"question": "Q", "context": "火车", "answer": "A"}, "[user]Q\n\n火车$[assistant]⟦A$⟧"),
        ({"system_prompt": "S", "question": "Q", "response": "A"}, "[system]S$" + PLAIN),
        (chat(QUESTION, ANSWER | {"thinking": False}, reasoning="off"), PLAIN),
        ({"instruction": "Q", "output": "A", "label": 1, "conversation": "A: hello"}, PLAIN),
        ({"question": "Q", "answer": True}, "[user]Q$[assistant]⟦true$⟧"),
    ],
    ids=range(7),
)
def test_known_fields_are_used(project, row, sample):
    assert project.samples([row]) == [sample]


@pytest.mark.parametrize(
    ("row", "hint"),
    [
        ({"text": "Q", "response": "A"}, "{prompt: text, response: response}"),
        ({"text": "Q", "label": "A"}, "{prompt: text, response: label}"),
        (
            {"question": "Q", "choices": ["A", "B"], "answer": "A"},
            "{prompt: question, input: choices, response: answer}",
        ),
        ({"instruction": "I", "question": "Q", "answer": "A"}, "input: instruction"),
        ({"question": "Q", "reasoning": "R", "answer": "A"}, "{reasoning}"),
        ({"question": "Q", "A": "x", "B": "y", "answer": "A"}, "A. {A}"),
        ({"question": "Q", "answer": "4", "solution": "Two and two"}, "{response: solution}"),
        (chat(QUESTION, ANSWER, context="火车"), "context would not be used"),
        (chat(QUESTION, ANSWER, images=["york.jpg"]), "no images, audio or video"),
        ({"text": "T", "audio": {"path": "a.wav"}}, "no images, audio or video"),
        (chat(QUESTION, ANSWER, label=False), "preference data"),
        (chat(QUESTION, ANSWER, QUESTION, chosen=ANSWER, rejected=ANSWER), "preference data"),
        ({"prompt": "Q", "chosen": "A", "rejected": "B"}, "preference data"),
    ],
    ids=range(13),
)
def test_other_known_fields_are_rejected_in_any_row(project, row, hint):
    message = project.refusal([chat(QUESTION, ANSWER)] * 50 + [row])
    assert "rows.jsonl:51:" in message and hint in message


def test_data_columns_says_what_is_meant(project):
    row = {"question": "Q", "choices": ["x", "y"], "answer": 1, "Image": "a.png", "chosen": "A", "rejected": "B"}
    columns = "data.columns={prompt: question, input: choices, response: '{answer}: {chosen}', ignore: 'image, other'}"
    assert project.samples([row], columns) == ["[user]Q\n\nx\ny$[assistant]⟦1: A$⟧"]


def test_a_mapping_loses_no_choices_and_trains_no_bad_reply(project):
    row = {"question": "Q", "choices": {"text": ["x", "y"], "label": ["A", "B"]}, "key": "A"}
    assert "input: choices" in project.refusal([row], "data.columns={prompt: question, response: key}")
    columns = "data.columns={prompt: question, input: choices, response: key}"
    assert project.samples([row], columns) == ["[user]Q\n\nA. x\nB. y$[assistant]⟦A$⟧"]
    kto = {"prompt": "Q", "completion": "bad", "label": 0}
    assert "preference data" in project.refusal([kto], "data.columns={prompt: prompt, response: completion}")


@pytest.mark.parametrize("columns", ["{prompt: prompt, response: chosen}", "{messages: chosen}"])
def test_of_a_chosen_chat_only_the_last_reply_is_trained(project, columns):
    chosen = [QUESTION | {"content": "P"}, ANSWER | {"content": "early"}, QUESTION, ANSWER]
    row = {"prompt": "Q", "chosen": chosen, "rejected": chosen[:2]}
    assert project.samples([row], f"data.columns={columns}") == ["[user]P$[assistant]early$" + PLAIN]


def test_results_keep_their_calls_and_their_form(project):
    project.use(
        "{% for m in messages %}[{{ m.tool_call_id }}]{{ m.content | tojson if m.role == 'tool' else m.content }}"
        "{% for c in m.tool_calls %}{{ raise_exception('id') if c.id | length != 9 }}"
        "({{ c.id }}){{ c.function | tojson }}{% endfor %}<|im_end|>{% endfor %}{{ '[]' if add_generation_prompt }}"
    )
    calls = [{"id": "call_0", "function": {"name": "go", "arguments": {"to": to}}} for to in "ab"]
    results = [{"role": "tool", "tool_call_id": "call_0", "content": {"at": at}} for at in (1, 2)]
    (sample,) = project.samples([chat(QUESTION, call({}) | {"tool_calls": calls}, *results, ANSWER)])
    first, second = re.findall(r"\((\w{9})\)", sample)
    assert first != second and f'[{first}]{{"at": 1}}$[{second}]{{"at": 2}}$' in sample


def test_unused_text_is_named_in_any_row_and_script(project):
    project.write([chat(QUESTION, ANSWER), chat(QUESTION, ANSWER, 注释="今天的火车晚点了")])
    assert "The text in 注释 is not used" in str(project.check()["notices"])


def test_padded_json_lines_give_the_samples_of_parquet(project):
    text = {"type": "string"}
    rows = [
        chat(QUESTION, call({"to": "Omsk"}), tools=[tool(to=text)]),
        chat(QUESTION, call({"coach": "B"}, "seat"), tools=[tool("seat", coach=text)]),
    ]
    table = pa.Table.from_pylist(rows)
    pq.write_table(table, project.folder / "rows.parquet")
    expected = project.samples(rows)
    assert "null" in json.dumps(table.to_pylist()) and "null" not in str(expected)
    assert project.samples(table.to_pylist()) == expected
    assert project.samples(None, f"data.train={project.folder}/rows.parquet") == expected
    nullable = chat(QUESTION, call({"to": None}), tools=[tool(to={"type": ["string", "null"]})])
    assert project.samples([nullable])[0].endswith('⟦CALL go {"to": null}$⟧')


@pytest.mark.parametrize(
    ("name", "delimiter", "encoding"), [("a.csv", ",", "utf-8"), ("a.txt", "\t", "utf-16"), ("a.txt", ",", "utf-8-sig")]
)
def test_a_table_gives_the_samples_of_json_lines_whatever_its_name(project, name, delimiter, encoding):
    rows = [
        {"Question": "Q", "Context": context, "Answer": "A", "split": split}
        for context in ("", "Омск")
        for split in ("train", "dev")
    ]
    with (project.folder / name).open("w", encoding=encoding, newline="") as stream:
        writer = csv.DictWriter(stream, rows[0], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    expected = [PLAIN, "[user]Q\n\nОмск$[assistant]⟦A$⟧"]
    assert project.samples(None, f"data.train={project.folder / name}") == project.samples(rows) == expected
    assert project.samples(None, f"data.train={project.write(rows, 'lines.txt')}") == expected


@pytest.mark.parametrize(("text", "encoding"), [("That\u2019s €5", "windows-1252"), ("Омск", "windows-1251")])
def test_an_encoding_is_never_guessed(project, text, encoding):
    file = project.folder / "a.csv"
    file.write_text(f"question,answer\nQ,A\nQ,{text}\n", encoding=encoding)
    message = project.refusal(None, f"data.train={file}", "data.on_bad_row=skip")
    assert "a.csv:3:" in message and "data.encoding" in message
    assert (
        project.samples(None, f"data.train={file}", f"data.encoding={encoding}")[1] == f"[user]Q$[assistant]⟦{text}$⟧"
    )


def test_a_folder_gives_its_training_files_and_no_others(project):
    names = ["train-00000", "contest", "held", "test-00000", "validation-00000", "dev/a", "../far/b", "runs/a/metrics"]
    for name in names:
        project.write([{"text": f"-{name}"}], f"data/{name}.jsonl")
    data = project.folder / "data"
    project.write([], "data/runs/a/control/status.json")
    (data / "requirements.txt").write_text("torch\n")
    (data / "linked").symlink_to(project.folder / "far")
    (data / "loop").symlink_to(data)
    held = f"data.validation={data}/held.jsonl"
    assert project.samples(None, f"data.train={data}", held) == ["-⟦contest$⟧", "-⟦../far/b$⟧", "-⟦train-00000$⟧"]
    assert project.samples(None, f"data.train={data}/t*.jsonl") == ["-⟦train-00000$⟧"]
    assert project.samples(None, f"data.train={data}/test-*") == ["-⟦test-00000$⟧"]
    assert project.check(f"data.train={data}", f"data.validation={data}")["validation_samples"] == 2


@pytest.mark.parametrize(
    ("source", "held_out"),
    [
        ("dev-data", "test"),
        ("d", "training_data/test"),
        ("d", "train_test_split/val"),
        ("d", "training_test"),
        ("d", "testData"),
        ("d", "测试集"),
    ],
)
def test_a_split_is_detected_whatever_the_names_around_it(project, source, held_out):
    project.write([{"text": "-held"}], f"{source}/{held_out}.jsonl")
    project.write([{"text": "-kept"}], f"{source}/{Path(held_out).parent}/train.jsonl")
    assert project.samples(None, f"data.train={project.folder / source}") == ["-⟦kept$⟧"]


def test_a_name_that_may_or_may_not_be_a_split_is_rejected(project):
    for name in ("billing", "blood_test_faq"):
        file = project.write([chat(QUESTION, ANSWER)], f"data/{name}.jsonl")
    assert "blood_test_faq.jsonl may be" in project.refusal(None, f"data.train={file.parent}")
    assert project.samples(None, f"data.train={file}") == [PLAIN]


def test_notes_beside_rows_are_not_trained_on(project):
    data = project.write([chat(QUESTION, ANSWER)], "data/train.jsonl").parent
    (data / "labels.txt").write_text("yes\nno\n")
    assert "labels.txt" in project.refusal(None, f"data.train={data}")


def test_the_folder_above_a_named_file_does_not_bring_its_test_rows_in(project):
    file = project.write([{"text": f"-{split}", "split": split} for split in ("train", "test")], "dev/all.jsonl")
    assert project.samples(None, f"data.train={file}") == ["-⟦train$⟧"]


def test_one_file_with_a_split_column_serves_both_splits(project):
    file = project.write([{"text": f"row {i}", "split": "train" if i > 1 else "validation"} for i in range(7)])
    plan = project.check(f"data.validation={file}")
    assert (plan["samples"], plan["validation_samples"]) == (5, 2)


@pytest.mark.parametrize("shape", ["chat", "text"])
def test_a_huge_row_takes_a_few_times_its_size(project, shape):
    text = "the slow train " * 4_000_000
    project.write([chat(QUESTION, ANSWER | {"content": text}) if shape == "chat" else {"text": text}])

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (10 * len(text),) * 2)

    command = [PROGRAMS / "trainyard", "preview", project.recipe, "data.max_length=64", "--json"]
    shown = subprocess.run(command, preexec_fn=limit, capture_output=True, check=True, timeout=60).stdout
    assert len(json.loads(shown)["input_ids"]) == 64


def test_a_chat_of_thousands_of_calls_is_one_sample(project):
    exchange = [call({"to": "Omsk"}), {"role": "tool", "content": "R"}]
    (sample,) = project.samples([chat(QUESTION, *exchange * 5000, ANSWER)], "data.max_length=1000000")
    assert sample.count('⟦CALL go {"to": "Omsk"}$⟧') == 5000
