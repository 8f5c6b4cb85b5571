"""One parsed view of the project: what its files define, import, mention and configure."""
