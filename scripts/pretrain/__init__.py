"""Train one of the models that come with gnnzoo, and write its card."""
