"""Grouping samples without labels: from data to points, from points to clusters, and what the clusters hold."""
