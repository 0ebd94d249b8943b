"""Better requests: defaults, fixes, a port from another cluster, and the site's spelling. Start at search.py."""
