"""Bars, symbols, indicators and the state that the encoder sees."""
