# Qwen 2.5 1.5B with LoRA
#
# The usual fine-tune of a chat model. It takes every GPU that there is.

model:
  source: Qwen/Qwen2.5-1.5B-Instruct
  lora: {rank: 16, alpha: 32, dropout: 0.05, targets: all-linear}

data:
  train: ../data/announcer-train.jsonl            # put your own here
  validation: ../data/announcer-validation.jsonl
  max_length: 2048                                # longer rows are cut

train:
  epochs: 3
  batch_size: 16                                  # over all GPUs; it is divided up as memory needs

optimizer: {lr: 2e-4}
schedule: {type: cosine, warmup_ratio: 0.05}

generate:
  prompts: ["How can I sleep better?"]
