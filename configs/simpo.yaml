# SimPO: learn from pairs without a reference model
#
# Makes the chosen replies likelier per token than the rejected ones, in a few minutes, with no GPU.

task: simpo

model:
  source: HuggingFaceTB/SmolLM2-135M-Instruct  # a hub name, a folder, or another run
  lora: {rank: 16, alpha: 32}                  # remove for full fine-tuning

data:
  train: data/brief-train.jsonl                # rows of prompt, chosen and rejected
  validation: data/brief-validation.jsonl

objective: {beta: 2, gamma: 1}                 # near the values in the SimPO paper

# The model answers these before, during and after training. Neither is in the data.
generate:
  prompts:
    - What is a glacier?
    - How can I sleep better?
