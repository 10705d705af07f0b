"""Suites, submissions, their verification, and the site that ranks them."""
