"""These graphs hold the search, so that one call decodes a whole line."""
