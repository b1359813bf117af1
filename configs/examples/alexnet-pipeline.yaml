# AlexNet on two pipeline stages
#
# Like ../fashion-mnist.yaml, with each half of the model in its own process. Runs on two GPUs, or on the CPU.
# The data is Debian's dataset-fashion-mnist, by Han Xiao, Kashif Rasul and Roland Vollgraf (Zalando SE, MIT licence).

task: image

model:
  source: preset:alexnet

data:
  train: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
  validation: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz

train:
  epochs: 10
  batch_size: 256
  micro_batch_size: 64  # so that both stages have work

optimizer: {lr: 2e-3, weight_decay: 0.05}
schedule: {type: cosine, warmup_steps: 40}
parallel: {ranks: 2, pipeline: 2}
checkpoint: {every_steps: 0}  # save only at the end of each epoch
