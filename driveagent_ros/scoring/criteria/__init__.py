"""The criteria that judge a drive while it runs."""
