"""Starts the user's code with the probe in it, and owns all containment."""
