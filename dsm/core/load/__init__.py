"""What hosts and servers use, and what they are expected to."""
