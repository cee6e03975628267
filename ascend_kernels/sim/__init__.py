"""The embedded simulator. It knows no operator."""
