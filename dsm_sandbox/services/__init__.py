"""The sandbox's processes. Each module runs as a program, with the state folder as its own."""
