"""Judges an answer to any exercise, and names its mistake. Nothing here is for one lesson."""
