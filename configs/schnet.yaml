# SchNet as entered in Matbench: 316,225 parameters, and 24 more rows of the element embedding.
model: {name: schnet, width: 128, depth: 4, gaussians: 25}
graph: {cutoff: 5.0, neighbors: null}
readout: {depth: 0}
train:
  epochs: 800
  batch_size: 32
  loss: l1
  optimizer: adam
  learning_rate: 5.0e-4
  weight_decay: 0
  warmup: 0
  final_rate: 0.02
  clip: null
