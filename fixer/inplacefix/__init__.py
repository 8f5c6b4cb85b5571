"""Find and repair the in-place writes that break PyTorch's backward pass."""
