"""Faults under load, and a checker of what came of them: see docs/faults.md."""
