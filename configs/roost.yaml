# Roost (Goodall and Lee 2020): 2.3 million parameters. It predicts no error bar of its own here,
# so its loss is plain L1.
model:
  name: roost
  width: 64
  depth: 3
  heads: 3
  head_width: 256
  output_width: 1024
  atom_input: matscholar
readout: {depth: 0}
train:
  epochs: 100
  batch_size: 128
  loss: l1
  optimizer: adamw
  learning_rate: 3.0e-4
  weight_decay: 1.0e-6
  warmup: 0
  final_rate: 1
  clip: null
