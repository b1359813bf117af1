# gpt-oss-20b with LoRA
#
# The experts stay in 4-bit MXFP4, as they are published.

model:
  source: openai/gpt-oss-20b
  lora: {rank: 8, alpha: 16}
  template_kwargs: {reasoning_effort: low}        # a reply's reasoning, if any, goes to the analysis channel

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
