"""Follows a model that exists in this process, with the interpreter and the proof that serve for source."""
