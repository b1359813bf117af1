# Llama 2 13B, full fine-tuning with ZeRO 3 and offload
#
# Host memory holds the weights, gradients and optimizer state, at 18 bytes per parameter: about 235 GB.
# The model is gated: accept its licence on the hub, and set HF_TOKEN.

model:
  source: meta-llama/Llama-2-13b-hf
  template: llama2  # the base model has none

data:
  train: ../data/announcer-train.jsonl            # put your own here
  validation: ../data/announcer-validation.jsonl
  max_length: 2048

train:
  epochs: 2
  batch_size: 32
  precision: bf16
  recompute: true

optimizer: {lr: 2e-5, weight_decay: 0.1}
schedule: {type: cosine, warmup_ratio: 0.03}

parallel:
  zero: 3           # shard weights, gradients and optimizer state
  placement: cpu    # offload the shards; a GPU holds only the layers in use

# A checkpoint takes 156 GB, and writing it in the background would need that much extra memory.
checkpoint: {every_steps: 500, keep: 1, background: false}
