# A 7B model on one GPU, with QLoRA
#
# The frozen linear layers are quantized to 4-bit NF4.

model:
  source: Qwen/Qwen2.5-7B-Instruct
  quantize: nf4
  lora: {rank: 16, alpha: 32}

data:
  train: ../data/announcer-train.jsonl            # put your own here
  validation: ../data/announcer-validation.jsonl
  max_length: 2048

train:
  epochs: 3
  batch_size: 16

optimizer: {lr: 2e-4}
schedule: {type: cosine, warmup_ratio: 0.05}
parallel: {ranks: 1}
