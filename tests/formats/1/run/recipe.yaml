format: 1
task: sft
output: .
model:
  source: "preset:tiny-llama"
  tokenizer: auto
  template: auto
  dropout: auto
  lora:
    rank: 1
    alpha: 32
    dropout: 0.1
    targets: [v_proj]
data:
  train: [../rows.jsonl]
  validation: [../rows.jsonl]
  columns: {}
  max_length: 1024
  shuffle: true
  drop_last: false
  on_bad_row: error
  skip_steps: []
train:
  epochs: 2
  max_steps: 0
  batch_size: 2
  micro_batch_size: auto
  micro_batch_tokens: auto
  precision: fp32
  clip_norm: 1
  recompute: false
  validate_every: 0
  seed: 42
  deterministic: false
  max_restarts: 0
  early_stopping:
    patience: 0
    min_delta: 0
  loss_scale:
    dynamic: true
    initial: 65536
    window: 1000
    hysteresis: 2
    min: 1
optimizer:
  type: adamw
  lr: 0.05
  betas: [0.9, 0.999]
  eps: 0.0001
  momentum: 0
  weight_decay: 0
schedule:
  type: cosine
  warmup_steps: 1
  boundaries: []
  values: []
parallel:
  device: cpu
  devices: all
  ranks: 2
  zero: 2
  placement: device
  device_budget: auto
  chunk_size: auto
  pipeline: 1
  stage_blocks: auto
  backend: auto
  heartbeat_timeout: 30
checkpoint:
  every_steps: 200
  keep: 3
  keep_epoch_ends: true
  background: false
generate:
  prompts: []
  max_new_tokens: 64
