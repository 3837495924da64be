"""What a model predicts: one file for each kind of target."""
