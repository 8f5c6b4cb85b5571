"""The stages in order, one module for each thing that a user can ask for. Commands and the editor call only these."""
