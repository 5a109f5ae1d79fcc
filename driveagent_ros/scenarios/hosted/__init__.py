"""Scenarios that ScenarioRunner plays, from the user's checkout."""
