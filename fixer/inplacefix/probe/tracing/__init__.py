"""Finds the writes that spoil a backward, and keeps the program running as if they had not."""
