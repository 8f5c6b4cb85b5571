"""The repairs that several rules share."""
