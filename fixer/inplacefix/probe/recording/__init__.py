"""Reduces a run to numbers that another run can be held against."""
