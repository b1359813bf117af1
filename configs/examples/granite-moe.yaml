# A small mixture of experts, with no GPU
#
# Granite has 1.3B parameters, and each token uses 400M of them. The first run downloads the model (2.7 GB).

model:
  source: ibm-granite/granite-3.1-1b-a400m-instruct
  lora: {rank: 8, alpha: 16}                      # each expert gets its own adapter

data:
  train: ../data/announcer-train.jsonl            # put your own here
  validation: ../data/announcer-validation.jsonl
  max_length: 256

train:
  epochs: 2
  batch_size: 4

optimizer: {lr: 5e-4}
schedule: {type: cosine, warmup_ratio: 0.05}

generate:
  prompts: ["How can I sleep better?"]
  max_new_tokens: 48
