"""The command line: it turns flags into a call of the pipeline, and prints what comes back."""
