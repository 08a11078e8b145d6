"""Gloss-contrastive generation: prompts, reading an idiom from a reply, and scores."""
