# MEGNet as entered in Matbench: about 145,000 parameters. The network, loss, batch size and epochs
# are the entry's; the optimiser and its rate are those of the SchNet entry.
model: {name: megnet, width: 32, depth: 3, gaussians: 25}
graph: {cutoff: 5.0, neighbors: null}
readout: {depth: 0}
train:
  epochs: 1000
  batch_size: 32
  loss: l1
  optimizer: adam
  learning_rate: 5.0e-4
  weight_decay: 0
  warmup: 0
  final_rate: 0.02
  clip: null
