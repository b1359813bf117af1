# Qwen3.5 4B with LoRA
#
# Trains the text model. An export keeps the vision weights as they were.

model:
  source: Qwen/Qwen3.5-4B
  lora: {rank: 16, alpha: 32}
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

generate:
  prompts: ["How can I sleep better?"]
