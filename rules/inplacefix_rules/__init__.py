"""The repairs: pure functions from a write site to candidate edits."""
