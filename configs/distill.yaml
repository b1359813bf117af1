# Distillation: teach a small model to predict like a larger one
#
# Takes a few minutes, with no GPU. The first run downloads both models (1 GB).

task: distill

model:
  source: HuggingFaceTB/SmolLM2-135M-Instruct  # a hub name, a folder, or another run
  lora: {rank: 16, alpha: 32}                  # remove for full fine-tuning

objective:
  teacher: HuggingFaceTB/SmolLM2-360M-Instruct # it must have the same tokenizer

data:
  train: data/sums-train.jsonl                 # rows as for sft
  validation: data/sums-validation.jsonl
