"""An abstract interpreter for Python. It knows nothing of torch: `tensors` plugs in through `library` and `Thing`."""
