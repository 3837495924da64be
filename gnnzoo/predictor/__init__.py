"""An encoder with its heads and scaling, and the file that holds them."""
