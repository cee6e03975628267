"""What the operators share: declarations, their checks, the kernel builder and arithmetic."""
