# A DeepSpeed config, as it is
#
# The file decides the batch size, optimizer, schedule and ZeRO stage. `trainyard import` prints what it comes to.

model:
  source: HuggingFaceTB/SmolLM2-135M-Instruct

data:
  train: ../data/announcer-train.jsonl            # put your own here
  validation: ../data/announcer-validation.jsonl

train: {epochs: 3}
optimizer: {lr: 2e-5}  # for the file's "auto"
deepspeed: ../ds_config.json
