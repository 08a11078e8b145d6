"""Making LoTbench item sets from people's responses."""
