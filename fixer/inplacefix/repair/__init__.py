"""From conflicts to repairs: resolve them to syntax, choose among the candidates, and merge the edits."""
