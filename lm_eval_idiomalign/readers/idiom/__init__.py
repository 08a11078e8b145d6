"""Reading the idiom that a reply gives."""
