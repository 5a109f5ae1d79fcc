"""Route files and scenario behaviours."""
