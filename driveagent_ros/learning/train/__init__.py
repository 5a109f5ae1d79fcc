"""Supervised and reinforcement training of an adapter."""
