"""A pure-Python stand-in for CANN's `te` and `tbe`. It records stages, and refuses what CANN 8.1 refuses."""
