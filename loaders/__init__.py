"""Bringing structures into a set: find, select, cull, count, write."""
