# A 30B mixture of experts on one GPU, with QLoRA
#
# Qwen 3's experts are quantized to 4-bit NF4. Each token uses 3B of the parameters.

model:
  source: Qwen/Qwen3-30B-A3B
  quantize: nf4
  lora: {rank: 8, alpha: 16}                      # each expert gets its own adapter
  balance_loss: 0.001                             # keeps the tokens spread over the experts
  template_kwargs: {enable_thinking: false}       # true if your replies have reasoning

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
