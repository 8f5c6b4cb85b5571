"""The smoke test: run the smallest piece of a project that holds a conflict, without being told how."""
