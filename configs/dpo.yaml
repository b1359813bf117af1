# DPO: teach a chat model to prefer brief answers
#
# Learns from pairs of a better and a worse reply, in a few minutes, with no GPU.

task: dpo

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
