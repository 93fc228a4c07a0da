"""From files and directories to dives: what to track, and on which cores or machines."""
