"""The language server: the pipeline's findings and repairs, for editors."""
