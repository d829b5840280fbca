"""FFT plans: how they are chosen, timed and executed."""
