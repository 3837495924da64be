"""Training runs: how they are carried out, and the records in their folders."""
