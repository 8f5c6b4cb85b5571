"""Runs code before and after a repair, compares the runs and gives verdicts."""
