# Pre-training a 0.5B model from scratch
#
# Qwen 2.5 0.5B's architecture with random weights. It needs billions of tokens; the short story is only a placeholder.

task: pretrain

model:
  source: preset:qwen2.5-0.5b
  tokenizer: HuggingFaceTB/SmolLM2-135M-Instruct

data:
  train: ../data/branch-line.txt  # put your own here: a file, a folder, a glob or a list
  max_length: 1024                # documents are concatenated and cut into windows of this many tokens

train:
  epochs: 1
  batch_size: 512                 # half a million tokens per step

optimizer: {lr: 6e-4, betas: [0.9, 0.95], weight_decay: 0.1}
schedule: {type: cosine, warmup_ratio: 0.02}
parallel: {zero: 1}               # reduces gradients once per step, not once per micro-batch
checkpoint: {every_steps: 100, keep: 3}
