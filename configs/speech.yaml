# Speech: teach a small chat model to write down telephone prompts
#
# First run data/pack-asterisk.sh. It needs no GPU, and downloads both models (420 MB).

task: speech

model:
  source: HuggingFaceTB/SmolLM2-135M-Instruct
  lora: {rank: 16, alpha: 64}
  encoder: openai/whisper-tiny  # frozen; the adapter after it trains
  audio:
    real_length: true           # not 30 s for every clip
    stack: 10                   # a token for each 200 ms
    prompt: Transcribe.

data:
  train: data/asterisk/train/data.list
  validation: data/asterisk/held-out/data.list
  max_seconds: 5

train:
  epochs: 16
  batch_size: 8
  validate_every: 112

# The adapter's first gradients are huge, and with the usual 0.999 Adam would hold it back long after.
optimizer: {lr: 5e-4, betas: [0.9, 0.95]}
schedule: {type: cosine, warmup_steps: 20}
parallel: {ranks: 2}
generate: {clips: 16, max_new_tokens: 24}  # for the error rates at each validation
