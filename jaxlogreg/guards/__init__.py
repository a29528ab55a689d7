"""Checks that every public call shares: labels, shapes, precision, limits and forks."""
