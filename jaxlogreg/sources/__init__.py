"""Where the rows lie: in tiles, in a stream, on devices or in several processes."""
