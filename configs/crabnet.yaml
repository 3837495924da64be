# CrabNet (Wang et al. 2021): 12 million parameters. The network, loss and epochs are the paper's.
# It trains by LAMB with Lookahead, at a rate that cycles between 1e-4 and 6e-3. gnnzoo has neither,
# so this takes AdamW, with one rise and fall of a rate that is usual for it.
model: {name: crabnet, width: 512, depth: 3, heads: 4, dropout: 0.1, atom_input: matscholar}
readout: {depth: 0}
train:
  epochs: 300
  batch_size: 128
  loss: l1
  optimizer: adamw
  learning_rate: 3.0e-4
  weight_decay: 0
  warmup: 0.03
