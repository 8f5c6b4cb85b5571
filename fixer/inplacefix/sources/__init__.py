"""Finding, decoding, editing and safely writing the files of a project."""
