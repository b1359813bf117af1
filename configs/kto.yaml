# KTO: learn from replies rated good or bad
#
# Needs no pairs, only a rating for each reply. Takes a few minutes, with no GPU.

task: kto

model:
  source: HuggingFaceTB/SmolLM2-135M-Instruct  # a hub name, a folder, or another run
  lora: {rank: 16, alpha: 32}                  # remove for full fine-tuning

data:
  train: data/brief-train.jsonl                # a pair counts as a good reply and a bad one
  validation: data/brief-validation.jsonl

# The model answers these before, during and after training. Neither is in the data.
generate:
  prompts:
    - What is a glacier?
    - How can I sleep better?
