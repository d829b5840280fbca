"""How lesson 14 judges a learner's multi-GPU FFT, and names what is wrong with it."""
