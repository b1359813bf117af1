# Tiny pretraining: watch a new model learn to spell, with no download
#
# Trains a two-layer Llama from random weights on a short story, with byte-level tokens, in under a minute.
# Its output goes from noise to words from the story, but not to coherent sentences.

task: pretrain

model:
  source: preset:tiny-llama   # or preset:tiny-gpt2, or the larger preset:small-llama

data:
  train: data/branch-line.txt  # paths are relative to this file
  max_length: 128              # the text is cut into windows of this many tokens

train:
  epochs: 30
  batch_size: 8                # windows per optimizer step

# Training from scratch needs a much higher learning rate than fine-tuning.
optimizer: {lr: 5e-3}
schedule: {type: cosine, warmup_steps: 20}

# The model continues this text before and after training.
generate:
  prompts:
    - "The train goes"
  max_new_tokens: 80
