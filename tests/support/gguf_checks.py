"""What the tests of GGUF exports share."""

import json
import unicodedata

import gguf
from gguf_materials import NUMBERS
from product import trainyard
from tokenizer_materials import PROSE, SAMPLES

TEXTS = [NUMBERS, "Café, Zürich, naïve yard", "a<think>b <|im_start|>c<|im_end|>\n\n d</s>e", *SAMPLES, *PROSE[:9]]


def export(source, file, dtype="f32"):
    return json.loads(trainyard("export", source, "--format", "gguf", "--dtype", dtype, "--out", file, "--json"))


def field(file, key):
    return gguf.GGUFReader(file).fields[key].contents()


def assert_same_ids(server, encode, notices):
    """Compares ids, except where the export warned that llama.cpp differs."""
    texts = [text for text in TEXTS if text]
    if "NFC" in str(notices):
        texts = [unicodedata.normalize("NFC", text) for text in texts]
    if "combining marks" in str(notices):
        texts = ["".join(c for c in text if unicodedata.category(c)[0] != "M") for text in texts]
    for text in texts:
        assert server.tokenize(text) == encode(text), ascii(text)
