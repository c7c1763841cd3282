"""What the sandbox plugs into OpenStack in place of hypervisors, switches and a broker."""
