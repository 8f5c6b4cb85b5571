"""Reading and editing Python source, with no knowledge of torch."""
