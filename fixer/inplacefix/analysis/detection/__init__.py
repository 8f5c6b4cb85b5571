"""Finds conflicts: chooses entries, makes passes through them, and describes what the passes meet."""
