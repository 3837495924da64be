"""The run config, the LightningModule, the DataModule and what drives them."""

CHECKPOINT_FILE = "last.ckpt"  # in a run's folder; it is named here, where no Lightning is imported
