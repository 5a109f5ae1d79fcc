"""Practice routes, datasets, the three training stages and the open-loop metrics."""
