# Fashion-MNIST: AlexNet learns ten kinds of clothing
#
# Needs the data from Debian: apt-get install dataset-fashion-mnist
#
# Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf (Zalando SE, 2017, MIT licence).

task: image

model:
  source: preset:alexnet

data:
  train: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz      # labels are read from the same folder
  validation: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz  # the test set

train:
  epochs: 10
  batch_size: 256

optimizer: {lr: 2e-3, weight_decay: 0.05}
schedule: {type: cosine, warmup_steps: 40}

checkpoint: {every_steps: 0}   # save only at the end of each epoch
