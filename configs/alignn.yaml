# ALIGNN as entered in Matbench: 4,026,753 parameters. Its one cycle of the learning rate is
# linear here.
model: {name: alignn, width: 256, depth: 4, plain_depth: 4, input_width: 64}
graph: {cutoff: null, neighbors: 12, both_ways: true}
readout: {depth: 0}
train:
  epochs: 500
  batch_size: 32
  loss: mse
  optimizer: adamw
  learning_rate: 1.0e-3
  warmup: 0.3
  weight_decay: 0.01
  clip: null
