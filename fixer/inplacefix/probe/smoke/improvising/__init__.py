"""Runs a training loop that cannot be run as it is, making up whatever it lacks. Only its graph is to be trusted."""
