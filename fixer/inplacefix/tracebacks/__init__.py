"""From a pasted error to clues, and from clues to the writes that fit them."""
