"""Watcher actions, one for each kind of step."""
