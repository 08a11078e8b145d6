"""Calling the harness's back ends."""
