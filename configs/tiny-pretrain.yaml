# Tiny pretraining: watch a new model learn to spell, with no download
#
# Trains a two-layer Llama from random weights on a short story, a byte at a time, in under a minute.
# It goes from noise to the story's words, though not to sense.

task: pretrain

model:
  source: preset:tiny-llama   # or preset:tiny-gpt2, or the larger preset:small-llama

data:
  train: data/branch-line.txt  # paths are relative to this file
  max_length: 128              # the text is cut into windows of this many tokens

train:
  epochs: 30
  batch_size: 8                # windows a step

# Fresh weights take a far higher rate than a trained model does.
optimizer: {lr: 5e-3}
schedule: {type: cosine, warmup_steps: 20}

# The model continues this text before and after training.
generate:
  prompts:
    - "The train goes"
  max_new_tokens: 80
