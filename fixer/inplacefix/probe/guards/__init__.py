"""Keeps the running code away from the user's files and the network. Against accidents, not hostile code."""
