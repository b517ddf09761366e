"""Special functions that keep their digits, and random draws."""
