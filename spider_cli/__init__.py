"""The command: its flags, what it prints, and its settings for the process."""
