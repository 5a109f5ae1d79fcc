"""The navigation mesh on which the client moves its AI walkers."""
