"""The run config, the LightningModule, the DataModule and what drives them."""

# The files that training keeps in its folder. Naming them here imports no Lightning.
CHECKPOINT_FILE = "last.ckpt"
HISTORY_FILE = "history.csv"
