# Qwen 2.5 7B on two machines
#
# Start it with two-machines-torchrun.sh or two-machines-slurm.sh, from a folder that both machines share.

model:
  source: Qwen/Qwen2.5-7B-Instruct  # first run `trainyard download` with it on each machine

data:
  train: ../data/announcer-train.jsonl            # put your own here
  validation: ../data/announcer-validation.jsonl
  max_length: 2048

train:
  epochs: 3
  batch_size: 64  # global, so one machine would compute the same gradient

optimizer: {lr: 1e-5}
schedule: {type: cosine, warmup_ratio: 0.03}
parallel: {zero: 2}  # the launcher sets the number of ranks
