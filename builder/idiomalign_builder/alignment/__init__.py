"""Aligning idioms across languages, and the record of what became of each."""
