# An existing DeepSpeed config
#
# The config sets the batch size, optimizer, schedule and ZeRO stage. `trainyard import` prints them as recipe settings.

model:
  source: HuggingFaceTB/SmolLM2-135M-Instruct

data:
  train: ../data/announcer-train.jsonl            # put your own here
  validation: ../data/announcer-validation.jsonl

train: {epochs: 3}
optimizer: {lr: 2e-5}  # the config leaves this at "auto"
deepspeed: ../ds_config.json
