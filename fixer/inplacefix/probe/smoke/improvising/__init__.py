"""Runs a project's code while making up what it lacks: a training loop, or the piece from a save to its write."""
