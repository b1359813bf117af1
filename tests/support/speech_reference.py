"""A reference for MooER's model, one clip at a time, built from transformers' Whisper, FunASR's SANM and peft."""

import importlib
import io
import sys
import wave
from pathlib import Path
from types import ModuleType
from unittest import mock

import kaldi_native_fbank
import numpy
import reference
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn.functional import gelu
from transformers import AutoTokenizer, WhisperConfig, WhisperFeatureExtractor, WhisperForConditionalGeneration

RATE = 16000
PROMPT = (
    "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n"
    "<|im_start|>user\nTranscribe speech to text. <|im_end|>\n<|im_start|>assistant\n"
)
CMVN = {"AddShift": numpy.linspace(-19, -15, 560), "Rescale": numpy.linspace(0.2, 0.3, 560)}


def clips(count, seed):
    """Returns clips by key: 0.3 to 1.2 s of tones in noise, each with a transcript."""
    generator = numpy.random.default_rng(seed)
    made = {}
    for index in range(count):
        times = numpy.arange(generator.integers(4800, 19200)) / RATE
        sound = 8000 * numpy.sin(times * times * generator.uniform(1e3, 2e4)) + generator.normal(0, 600, len(times))
        words = generator.choice(["the", "train", "leaves", "yard", "signal"], generator.integers(1, 5))
        made[f"clip-{seed}-{index}"] = (sound.astype(numpy.int16), " ".join(words))
    return made


def wav_bytes(sound):
    with wave.open(buffer := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(sound.tobytes())
    return buffer.getvalue()


def members_of(utterances):
    pairs = (((f"{key}.txt", text.encode()), (f"{key}.wav", wav_bytes(sound))) for key, (sound, text) in utterances)
    return dict(member for pair in pairs for member in pair)


def redraw(module):
    """Randomizes all weights, since norms of 1 and biases of 0 would hide bugs."""
    with torch.no_grad():
        for name, parameter in module.named_parameters():
            parameter.normal_(mean=1.0 if parameter.ndim == 1 and name.endswith("weight") else 0.0, std=0.1)
    return module


def write_whisper(folder, mel_bins):
    torch.manual_seed(0)
    sizes = {"encoder_layers": 2, "encoder_attention_heads": 3, "encoder_ffn_dim": 40, "num_mel_bins": mel_bins}
    config = WhisperConfig(d_model=24, decoder_layers=1, decoder_attention_heads=1, decoder_ffn_dim=4, **sizes)
    redraw(WhisperForConditionalGeneration(config)).save_pretrained(folder)
    return folder


def sanm():
    """Loads FunASR's SANM encoder without running the package's __init__, which imports all its models."""
    package = ModuleType("funasr")
    package.__path__ = [str(Path(sys.prefix) / "apart" / "funasr")]
    with mock.patch.dict(sys.modules, {"funasr": package}):
        kind = importlib.import_module("funasr.models.sanm.encoder").SANMEncoder
        return kind(560, output_size=32, linear_units=48, num_blocks=3, input_layer="pe", kernel_size=11).eval()


def write_paraformer(folder):
    torch.manual_seed(0)
    folder.mkdir()
    torch.save(redraw(sanm()).state_dict(), folder / "encoder.pth")
    parts = (f"<{name}> 560 560\n<LearnRateCoef> 0 [ {' '.join(map(str, row))} ]\n" for name, row in CMVN.items())
    (folder / "am.mvn").write_text(f"<Nnet>\n<Splice> 560 560\n[ 0 ]\n{''.join(parts)}</Nnet>\n")
    return folder / "encoder.pth"


def stacked_filter_bank(sound):
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.frame_opts.window_type, options.mel_opts.num_bins = 0, "hamming", 80
    bank = kaldi_native_fbank.OnlineFbank(options)
    bank.accept_waveform(RATE, sound.astype(numpy.float32).tolist())
    frames = numpy.array([bank.get_frame(index) for index in range(bank.num_frames_ready)])
    rows = [frames[numpy.arange(at - 3, at + 4).clip(0, len(frames) - 1)].flatten() for at in range(0, len(frames), 6)]
    return torch.tensor((numpy.array(rows) + CMVN["AddShift"]) * CMVN["Rescale"], dtype=torch.float32)


class SpeechModel(nn.Module):
    def __init__(self, settings):
        super().__init__()
        self.settings = settings
        source = str(settings["model.encoder"])
        if source.endswith(".pth"):
            self.encoder = sanm()
            self.encoder.load_state_dict(torch.load(source))
            width = self.encoder.output_size()
        else:
            self.encoder = WhisperForConditionalGeneration.from_pretrained(source).model.encoder.eval()
            width = self.encoder.config.d_model
        self.llm = reference.model_for(settings)
        self.tokenizer = AutoTokenizer.from_pretrained(settings["model.source"])
        hidden = settings["model.audio.adapter_width"]
        linear1 = nn.Linear(width * settings["model.audio.stack"], hidden)
        self.encoder_projector = nn.ModuleDict(
            {"linear1": linear1, "linear2": nn.Linear(hidden, self.llm.config.hidden_size)}
        )
        frozen = settings.get("model.audio.freeze", ["encoder"])
        for name, parameter in self.encoder.named_parameters():
            parameter.requires_grad_("encoder" not in frozen and "embed_positions" not in name)
        self.encoder_projector.requires_grad_("adapter" not in frozen)
        if "llm" in frozen:
            self.llm.requires_grad_(False)

    def write_projector(self, file):
        save_file(self.encoder_projector.state_dict(prefix="encoder_projector."), file)
        return file

    def trained(self):
        own = {name: each for name, each in self.named_parameters() if each.requires_grad and name.startswith("enc")}
        return own | reference.trained_parameters(self.llm)

    def take(self, weights):
        assert weights.keys() == self.trained().keys()
        with torch.no_grad():
            for name, parameter in self.trained().items():
                parameter.copy_(weights[name].view_as(parameter))
        return self

    def frames(self, sound):
        if not hasattr(self.encoder, "conv1"):
            rows = stacked_filter_bank(sound)
            return self.encoder(rows[None], torch.tensor([len(rows)]))[0][0]
        extractor = WhisperFeatureExtractor(self.encoder.config.num_mel_bins)
        features = extractor(sound / 32768, sampling_rate=RATE, return_tensors="pt").input_features
        if not self.settings["model.audio.real_length"]:
            return self.encoder(features).last_hidden_state[0]
        x = gelu(self.encoder.conv2(gelu(self.encoder.conv1(features[..., : -(-len(sound) // 160)])))).mT
        x = x + self.encoder.embed_positions.weight[: x.shape[1]]
        for layer in self.encoder.layers:
            x = layer(x, None)
        return self.encoder.layer_norm(x)[0]

    def embeddings(self, sound, ids):
        frames, stack = self.frames(sound), self.settings["model.audio.stack"]
        stacked = frames[: len(frames) // stack * stack].reshape(len(frames) // stack, -1)
        heard = self.encoder_projector["linear2"](self.encoder_projector["linear1"](stacked).relu())
        return torch.cat([heard, self.llm.get_input_embeddings()(torch.tensor(ids))])[None]

    def score(self, utterances):
        """The mean loss and the accuracy over all the transcripts' tokens."""
        logits, targets = [], []
        for sound, text in utterances:
            answer = self.tokenizer.encode(text + "<|im_end|>", add_special_tokens=False)
            inputs = self.embeddings(sound, self.tokenizer.encode(PROMPT, add_special_tokens=False) + answer)
            logits.append(self.llm(inputs_embeds=inputs).logits[0, -len(answer) - 1 : -1])
            targets += answer
        logits, targets = torch.cat(logits), torch.tensor(targets)
        return nn.functional.cross_entropy(logits, targets), (logits.argmax(1) == targets).double().mean().item()

    @torch.no_grad()
    def transcribe(self, sound, beams, limit):
        inputs = self.embeddings(sound, self.tokenizer.encode(PROMPT, add_special_tokens=False))
        stops = [self.tokenizer.eos_token_id, self.tokenizer.convert_tokens_to_ids("<|im_end|>")]
        options = {"num_beams": beams, "length_penalty": 0.8} if beams > 1 else {}
        ids = self.llm.generate(inputs_embeds=inputs, max_new_tokens=limit, eos_token_id=stops, **options)[0].tolist()
        return self.tokenizer.decode(ids[:-1] if ids[-1] in stops else ids)
