"""Runs a transformers model on packed tokens and computes each shared prefix once. Needs torch."""
