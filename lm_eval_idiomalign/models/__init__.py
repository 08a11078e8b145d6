"""Asking a model: the reply store, the transport, faults, pace, budget and decoding."""
