"""The simulator. README.md says what to read first. It needs no other part of papergpu."""
