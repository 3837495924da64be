"""The files of CHAMPS, the Kaggle competition on NMR couplings."""
