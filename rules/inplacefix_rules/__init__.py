"""The rules: for each way to spell an in-place write, its documentation and its candidate edits.

Everything here is pure. It reads no file, imports no torch and detects nothing.
"""
