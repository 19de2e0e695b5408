"""Solvers. They know no objective, and report a status and a history."""
