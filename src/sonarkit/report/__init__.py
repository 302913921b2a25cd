"""Figures and the survey's HTML page."""
