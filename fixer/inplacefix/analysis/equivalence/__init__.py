"""Proves that edited code computes what the original does, for every holder of its tensors."""
