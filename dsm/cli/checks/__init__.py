"""The checks of `dsm check`, a module for each part of an installation."""
