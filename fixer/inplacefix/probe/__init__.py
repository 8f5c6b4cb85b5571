"""Runs inside the user's interpreter: Python 3.7 syntax, the standard library and torch, relative imports only."""
