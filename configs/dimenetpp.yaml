# DimeNet++ at the size of its paper, 1.9 million parameters, with the graph and training of its
# Matbench entry. Unlike there, the last shell of neighbours is kept whole, and Adam has no AMSGrad
# and no moving average of the weights. In their place the rate falls to zero.
model:
  name: dimenetpp
  width: 128
  depth: 4
  triplet_width: 64
  output_width: 256
  radial: 6
  spherical: 7
graph: {cutoff: 5.0, neighbors: 17}
readout: {depth: 0}
train:
  epochs: 780
  batch_size: 16
  loss: l1
  optimizer: adam
  learning_rate: 1.0e-3
  weight_decay: 0
  warmup: 0.03
  clip: null
