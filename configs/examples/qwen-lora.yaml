# Qwen 2.5 1.5B with LoRA
#
# A typical fine-tune of a chat model. Uses all available GPUs.

model:
  source: Qwen/Qwen2.5-1.5B-Instruct
  lora: {rank: 16, alpha: 32, dropout: 0.05, targets: all-linear}

data:
  train: ../data/announcer-train.jsonl            # put your own here
  validation: ../data/announcer-validation.jsonl
  max_length: 2048                                # longer rows are truncated

train:
  epochs: 3
  batch_size: 16                                  # global; gradient accumulation is automatic

optimizer: {lr: 2e-4}
schedule: {type: cosine, warmup_ratio: 0.05}

generate:
  prompts: ["How can I sleep better?"]
