"""`predict` on a simulated GPU."""

from materials import write_rows
from predictions import greedy_replies, user_chats
from product import json_lines, trainyard


def test_predictions_are_those_of_transformers(lab, simulated, tmp_path):
    model = lab.model("qwen3")
    questions = ["the slow train " * 9, "yard", "café and signal.", "at dawn with 12 wagons,"]
    file = write_rows(tmp_path / "rows.jsonl", [{"question": question} for question in questions])
    flags = ("--device", "cuda", "--precision", "fp32", "--batch-size", 3, "--max-new-tokens", 5)
    with simulated("rtx4090"):
        rows = json_lines(trainyard("predict", model, file, *flags))
    assert [row["prediction"] for row in rows] == greedy_replies(model, user_chats(questions), 5)
