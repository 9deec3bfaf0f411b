"""The parts that the six top-level modules and the plug-ins are built from."""

VERSION = "2.0.0"
