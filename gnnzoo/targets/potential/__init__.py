"""Energies, forces and stresses."""
