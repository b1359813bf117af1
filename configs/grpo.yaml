# GRPO: improve at word problems by trial and reward
#
# The model tries each problem 8 times and learns from its better tries. Takes minutes, with no GPU.

task: grpo

model:
  source: HuggingFaceTB/SmolLM2-135M-Instruct  # a hub name, a folder, or another run
  lora: {rank: 16, alpha: 32}                  # remove for full fine-tuning

objective:
  rewards: [number]                            # 1 if the last number is the reference's
  max_new_tokens: 96

data:
  train: data/sums-train.jsonl                 # the responses serve only as references
  validation: data/sums-validation.jsonl
