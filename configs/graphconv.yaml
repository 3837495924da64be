# The distance-weighted network of the CaMML course (T. Jamin and A. Ismail).
model: {name: graphconv, width: 64, depth: 3, activate: false}
graph: {cutoff: 4.0, neighbors: null}
readout: {width: 128, depth: 1, activation: softplus}
train:
  epochs: 60
  batch_size: 32
  loss: mse
  optimizer: adam
  learning_rate: 1.0e-3
  weight_decay: 0
  warmup: 0
  final_rate: 1
  clip: null
