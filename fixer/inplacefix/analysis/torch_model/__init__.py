"""A model of torch for the interpreter: which tensors share storage, what saves them, and what backward reaches."""
