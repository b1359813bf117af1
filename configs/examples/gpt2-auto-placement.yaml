# GPT-2 with automatic placement
#
# The first step is measured. Then as much as fits stays on the GPU, and the rest on the host.

task: pretrain

model:
  source: openai-community/gpt2  # or gpt2-xl, where it begins to matter

data:
  train: ../data/branch-line.txt  # put your own here
  max_length: 512

train:
  epochs: 3
  batch_size: 4

optimizer: {lr: 5e-5}
schedule: {type: linear, warmup_ratio: 0.1}

parallel:
  zero: 3
  placement: auto
  # device_budget: 2000000000  # bytes; a limit, for a GPU that other programs use too
