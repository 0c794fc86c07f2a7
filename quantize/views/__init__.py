"""Visualizations of results: preview sheets, comparison sheets and the HTML report."""
