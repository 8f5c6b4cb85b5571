"""An abstract interpreter for Python that follows one path at a time. Start with `core.py`."""
