"""LoTbench: the multi-round creativity game, its items and its judge."""
