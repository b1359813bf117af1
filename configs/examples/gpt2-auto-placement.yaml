# GPT-2 with automatic placement
#
# Measures memory in the first step, then keeps as much as fits on the GPU and offloads the rest to the CPU.

task: pretrain

model:
  source: openai-community/gpt2  # or gpt2-xl, where offloading starts to matter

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
  # device_budget: 2000000000  # bytes; a limit for a GPU shared with other programs
