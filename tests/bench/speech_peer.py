"""Trains a speech recipe in PyTorch, and writes metrics in Trainyard's format. Feature extraction is not timed."""

import json
import sys
import time
from pathlib import Path

import soundfile
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.functional import cross_entropy, gelu
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM, AutoTokenizer, WhisperFeatureExtractor, WhisperModel

PROMPT = [
    {"role": "system", "content": "You are a helpful assistant."},
    {"role": "user", "content": "Transcribe speech to text. "},
]


class Model(nn.Module):
    def __init__(self, settings, is_new):
        super().__init__()
        self.stack = settings["audio"]["stack"]
        self.encoder = WhisperModel.from_pretrained(settings["encoder"]).encoder.requires_grad_(False)
        llm = AutoModelForCausalLM.from_pretrained(settings["source"], dtype=torch.float32)
        hidden, lora = settings["audio"]["adapter_width"], settings["lora"]
        first, second = (
            nn.Linear(self.encoder.config.d_model * self.stack, hidden),
            nn.Linear(hidden, llm.config.hidden_size),
        )
        self.encoder_projector = nn.ModuleDict({"linear1": first, "relu": nn.ReLU(), "linear2": second})
        if is_new:
            config = LoraConfig(
                task_type="CAUSAL_LM", r=lora["rank"], lora_alpha=lora["alpha"], target_modules="all-linear"
            )
            get_peft_model(llm, config).save_pretrained(lora["adapter"])
            save_file(self.encoder_projector.state_dict(prefix="encoder_projector."), settings["audio"]["adapter"])
        else:
            self.load_state_dict(load_file(settings["audio"]["adapter"]), strict=False)
            self.llm = PeftModel.from_pretrained(llm, lora["adapter"], is_trainable=True).get_base_model()

    @torch.no_grad()
    def frames(self, features):
        """Encodes one clip at a time, so that no compute is spent on padding."""
        x = gelu(self.encoder.conv2(gelu(self.encoder.conv1(features)))).mT
        x = x + self.encoder.embed_positions.weight[: x.shape[1]]
        for layer in self.encoder.layers:
            x = layer(x, None)
        return self.encoder.layer_norm(x)[0, : x.shape[1] // self.stack * self.stack].reshape(
            x.shape[1] // self.stack, -1
        )

    def loss(self, batch, is_packed):
        """Returns the loss and the token count. Logits are computed only for supervised tokens."""
        stacked = [self.frames(features) for features, _, _ in batch]
        heard = nn.Sequential(*self.encoder_projector.values())(torch.cat(stacked)).split([len(x) for x in stacked])
        rows = [torch.cat([x, self.llm.model.embed_tokens(ids)]) for x, (_, ids, _) in zip(heard, batch, strict=True)]
        lengths = [len(row) for row in rows]
        if is_packed:
            positions = torch.cat([torch.arange(length) for length in lengths])
            output = self.llm.model(inputs_embeds=torch.cat(rows)[None], position_ids=positions[None], use_cache=False)
            hidden = output.last_hidden_state[0].split(lengths)
        else:
            # Padding on the right is never seen by a real token, so it needs no mask.
            hidden = self.llm.model(inputs_embeds=pad_sequence(rows, batch_first=True), use_cache=False)[0]
        answers = [answer for _, _, answer in batch]
        before = [x[end - len(y) - 1 : end - 1] for x, end, y in zip(hidden, lengths, answers, strict=True)]
        return cross_entropy(self.llm.lm_head(torch.cat(before)), torch.cat(answers)), sum(lengths)


def read_samples(recipe):
    tokenizer, extractor = AutoTokenizer.from_pretrained(recipe["model"]["source"]), WhisperFeatureExtractor()
    prompt = tokenizer.apply_chat_template(PROMPT, add_generation_prompt=True)["input_ids"]
    folder = Path(recipe["data"]["train"]).parents[1]
    for key, text in (line.split(" ", 1) for line in (folder / "text").read_text().splitlines()):
        sound, rate = soundfile.read(folder / f"{key}.wav")
        features = extractor(sound, sampling_rate=rate, return_tensors="pt").input_features
        answer = [*tokenizer.encode(text), tokenizer.eos_token_id]
        yield features[..., : -(-len(sound) // 160)], torch.tensor(prompt + answer), torch.tensor(answer)


def main(mode, file):
    recipe = json.loads(Path(file).read_text())
    torch.manual_seed(0)
    model = Model(recipe["model"], is_new=mode == "start")
    if mode == "start":
        return
    samples, size = list(read_samples(recipe)), recipe["train"]["batch_size"]
    trained = [each for each in model.parameters() if each.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=recipe["optimizer"]["lr"], weight_decay=0, fused=True)
    Path(recipe["output"]).mkdir()
    with Path(recipe["output"], "metrics.jsonl").open("w") as metrics:
        for first in range(0, len(samples), size):
            start = time.perf_counter()
            loss, tokens = model.loss(samples[first : first + size], is_packed=mode == "packed")
            loss.backward()
            nn.utils.clip_grad_norm_(trained, 1.0)
            optimizer.step()
            optimizer.zero_grad()
            row = {"loss": loss.item(), "tokens": tokens, "seconds": time.perf_counter() - start}
            print(json.dumps(row), file=metrics)


if __name__ == "__main__":
    main(*sys.argv[1:])
