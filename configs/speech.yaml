# Speech: teach a small chat model to transcribe telephone prompts
#
# First run data/pack-asterisk.sh. Training needs no GPU, and downloads both models (420 MB).

task: speech

model:
  source: HuggingFaceTB/SmolLM2-135M-Instruct
  lora: {rank: 16, alpha: 64}
  encoder: openai/whisper-tiny  # frozen; the audio adapter (projector) is trained
  audio:
    real_length: true           # do not pad clips to 30 s
    stack: 10                   # one token per 200 ms
    prompt: Transcribe.

data:
  train: data/asterisk/train/data.list
  validation: data/asterisk/held-out/data.list
  max_seconds: 5

train:
  epochs: 16
  batch_size: 8
  validate_every: 112

# The adapter's first gradients are huge, and with beta2 = 0.999 they would keep Adam's updates small for long.
optimizer: {lr: 5e-4, betas: [0.9, 0.95]}
schedule: {type: cosine, warmup_steps: 20}
parallel: {ranks: 2}
generate: {clips: 16, max_new_tokens: 24}  # for WER and CER at each validation
