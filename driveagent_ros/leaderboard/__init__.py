"""The official CARLA Leaderboard, both ways: its agents in our harness, and our agent in its evaluator."""
