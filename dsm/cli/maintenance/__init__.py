"""The commands that take hosts out of service and return them."""
