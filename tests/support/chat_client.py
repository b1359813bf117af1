"""Drives `trainyard chat` through its standard input."""

import json
import subprocess

from product import PROGRAMS, TIMEOUT_SECONDS, json_lines


def chat(source, text, *options):
    command = [str(word) for word in (PROGRAMS / "trainyard", "chat", source, *options)]
    return subprocess.run(command, input=text.encode(), capture_output=True, timeout=TIMEOUT_SECONDS)


def chat_events(source, requests, *options):
    lines = "".join((line if isinstance(line, str) else json.dumps(line)) + "\n" for line in requests)
    result = chat(source, lines, "--json", *options)
    assert result.returncode == 0, result.stderr
    return json_lines(result.stdout.decode())


def named(events, name):
    return [event for event in events if event["event"] == name]
