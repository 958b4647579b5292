"""The `.nnw` file format, in both directions."""
