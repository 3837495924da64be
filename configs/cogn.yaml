# coGN as entered in Matbench: 697,601 parameters.
model: {name: cogn, width: 128, depth: 5, message_layers: 5}
graph: {cutoff: null, neighbors: 24}
readout: {depth: 0}
train:
  epochs: 800
  batch_size: 64
  loss: l1
  optimizer: adam
  learning_rate: 5.0e-4
  weight_decay: 0
  warmup: 0
  final_rate: 0.02
  clip: null
