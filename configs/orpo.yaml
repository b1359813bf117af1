# ORPO: fine-tune and learn preferences in one run
#
# Learns the chosen replies, and away from the rejected ones, in a few minutes, with no GPU.

task: orpo

model:
  source: HuggingFaceTB/SmolLM2-135M-Instruct  # a hub name, a folder, or another run
  lora: {rank: 16, alpha: 32}                  # remove for full fine-tuning

data:
  train: data/brief-train.jsonl                # rows of prompt, chosen and rejected
  validation: data/brief-validation.jsonl

# The model answers these before, during and after training. Neither is in the data.
generate:
  prompts:
    - What is a glacier?
    - How can I sleep better?
