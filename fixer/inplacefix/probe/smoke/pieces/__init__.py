"""Runs the functions between a save and a write where the model around them cannot be had."""
