"""The three jobs. Each is a set of defaults, and the plug-in of the same name."""
