"""Finds constructor arguments and inputs with which a piece of the project runs."""
