"""Ways to drive nbsolve from a terminal or another program. Each is a skin over the command line's commands."""
