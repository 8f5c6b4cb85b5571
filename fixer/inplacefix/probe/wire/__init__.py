"""The messages between the tool and the probe. Both processes import this package, so it imports no torch."""
