# CGCNN as in txie-93/cgcnn (Xie and Grossman 2018). Unlike there, the last shell of neighbours is
# kept whole, and the 92 element features are gnnzoo's own table.
model: {name: cgcnn, width: 64, depth: 3, gaussians: 41, atom_input: descriptors}
graph: {cutoff: 8.0, neighbors: 12}
readout: {width: 128, depth: 1, activation: softplus, activate_input: true}
train:
  epochs: 30
  batch_size: 256
  loss: mse
  optimizer: sgd
  learning_rate: 0.01
  weight_decay: 0
  warmup: 0
  final_rate: 1
  clip: null
  keep: best
