"""Real hypervisors on one machine, with guests that QEMU emulates."""
