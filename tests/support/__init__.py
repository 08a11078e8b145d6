"""Scripted models, loopback servers and ways to run the harness."""
