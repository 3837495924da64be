"""The run config, the LightningModule, the DataModule and what drives them."""
