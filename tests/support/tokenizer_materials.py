"""Sample texts, and small tokenizers trained on them."""

import io
import random
import unicodedata
from pathlib import Path

import sentencepiece
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

SAMPLES = [
    "",
    " ",
    "Hello, world! It's 12:30; they'RE late, we'll wait.",
    "  two  spaces\tand\ttabs \n\n\n blank lines\r\nand a trailing space ",
    "Costs $1,234,567.89 (12.5%).  3 left\n\n4 sold, ½ or ² or Ⅻ or ٣٤٥",
    "def f(x):\n    return {'a': x ** 2}  # <b>note</b>\n\n\nint main() { return a[i]->b != 0; }",
    "naïve café Straße İstanbul ǅ ﬁ Ａｂｃ e\u0301 a\u0323\u0307 Å",
    "Съешь же ещё этих булок. ΟΔΟΣ καλημέρα",
    "今天天气很好。こんにちは、カタカナ ｶﾀｶﾅ 안녕하세요 \u1112\u1161\u11ab",
    "مرحبا بالعالم שלום עולם नमस्ते दुनिया สวัสดีครับ",
    "👍🏽 👨\u200d👩\u200d👧 🇯🇵 ❤\ufe0f \U0001d54f",
    "a\x00b\x04\x1c\x7f\x85\xa0\xad\u180e \u180e\u2003\u2028\u3000\ufeff\ufffd▁x",
    "<s>a</s> <s> b<|endoftext|><|im_start|>user\n<|im_end|>\n<|im_",
    "x  <left>  y  <right>  z<both> \n<left><right> <left>",
    "word words sword word_ (word) éword MiXed mixed <a><ab><a>b",
]
WORDS = [word for sample in SAMPLES for word in sample.split(" ")]
LONG_WORDS = ["a" * 30_000, " " * 30_000 + "x", "ab1" * 5_000, "\n " * 5_000]
LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def random_texts(count):
    """Shuffled words, and characters of every script. The two sides may know different releases of Unicode, so these
    come from an old one."""
    rng = random.Random(0)
    known = [c for c in map(chr, range(0x3400)) if unicodedata.ucd_3_2_0.category(c) != "Cn"]
    for _ in range(count):
        pools = rng.choice([[WORDS, " \n"], [known, WORDS, " "], [" \t\r\n", "0123456789", "'sdae.", WORDS]])
        yield "".join(rng.choice(rng.choice(pools)) for _ in range(rng.randrange(1, 30)))


TEXTS = [*SAMPLES, *random_texts(300)]
ROOT = Path(__file__).resolve().parents[2]
PROSE = (ROOT / "configs/data/branch-line.txt").read_text().splitlines()
CORPUS = [*SAMPLES, *PROSE, *(" " * size + "indented" for size in range(2, 20))]
LLAMA = {
    "model_type": "bpe",
    "byte_fallback": True,
    "split_digits": True,
    "normalization_rule_name": "identity",
    "remove_extra_whitespaces": False,
    "allow_whitespace_only_pieces": True,
}


def train_sentencepiece(folder, **options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=model,
        vocab_size=900,
        hard_vocab_limit=False,
        character_coverage=0.99,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    (folder / "tokenizer.model").write_bytes(model.getvalue())
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


LLAMA_CONFIG = {
    "tokenizer_class": "LlamaTokenizer",
    "bos_token": "<s>",
    "eos_token": "</s>",
    "unk_token": "<unk>",
    "add_bos_token": True,
    "legacy": False,
}
QWEN_WORDS = LLAMA3_WORDS.replace("{1,3}", "")


def train_qwen():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(QWEN_WORDS), "isolated"), pre_tokenizers.ByteLevel(False, use_regex=False)]
    )
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    tokenizer.train_from_iterator(
        CORPUS, trainers.BpeTrainer(vocab_size=1200, initial_alphabet=alphabet, show_progress=False)
    )
    return tokenizer
