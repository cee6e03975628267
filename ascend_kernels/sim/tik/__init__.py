"""The simulator of TIK programs."""
