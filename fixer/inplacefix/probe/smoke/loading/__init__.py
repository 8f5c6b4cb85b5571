"""Loads a project without running it, and without what this machine lacks."""
