"""What a build is given: dictionaries, tables and people's decisions."""
