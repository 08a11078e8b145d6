"""Writes dataset repos and LoTbench item sets."""
