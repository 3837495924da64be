# CartNet (Sole et al. 2025) in its invariant form: 2.5 million parameters. Its one cycle of the
# learning rate is linear here.
model: {name: cartnet, width: 256, depth: 4, gaussians: 64}
graph: {cutoff: 5.0, neighbors: null}
readout: {depth: 0}
train:
  epochs: 500
  batch_size: 64
  loss: l1
  optimizer: adam
  learning_rate: 1.0e-3
  weight_decay: 0
  warmup: 0.01
  clip: null
