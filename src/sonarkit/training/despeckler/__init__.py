"""The recipe for the default despeckler."""
