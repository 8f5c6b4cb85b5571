"""The smoke test inside the user's interpreter: load definitions, guess a call, train it."""
