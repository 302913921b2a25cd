"""Draw pings on a map, a tile at a time, and write the result as map files."""
