# CGCNN as taught by A. Ganose (Imperial College London, 2025): 82,177 parameters.
model: {name: cgcnn, width: 64, depth: 3, gaussians: 40, atom_input: one_hot}
graph: {cutoff: 4.0, neighbors: null}
readout: {width: 128, depth: 1, activation: softplus}
train:
  epochs: 40
  batch_size: 32
  loss: mse
  optimizer: adamw
  learning_rate: 1.0e-3
  weight_decay: 0.01
  warmup: 0
  final_rate: 1
  clip: null
  keep: best
