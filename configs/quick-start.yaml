# Quick start: teach a small chat model to answer like a station announcer
#
# Trains a LoRA adapter in a few minutes, with no GPU. The first run downloads the model (270 MB).

model:
  source: HuggingFaceTB/SmolLM2-135M-Instruct  # a hub name or a folder
  lora: {rank: 16, alpha: 32}                  # remove for full fine-tuning

data:
  train: data/announcer-train.jsonl            # paths are relative to this file
  validation: data/announcer-validation.jsonl
  max_length: 256

train:
  epochs: 3
  batch_size: 4                                # samples per optimizer step

# A high learning rate, because the run is short. With more data, start from 2e-4.
optimizer: {lr: 1e-3}
schedule: {type: cosine, warmup_steps: 4}

# The model answers these before, during and after training. Neither is in the data.
generate:
  prompts:
    - What is the capital of France?
    - How can I sleep better?
  max_new_tokens: 48
