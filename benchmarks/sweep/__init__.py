"""Every feature through every interface, on inputs unlike those of the other tables."""
