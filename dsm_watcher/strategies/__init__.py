"""Watcher strategies and their goals."""
