"""Multiple-choice items for the pairs of a dataset repo."""
