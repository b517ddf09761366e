"""Encoding and matching the keys of groups and the labels of categories."""
