"""Publishers that only draw, for RViz."""
