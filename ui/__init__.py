"""The web page: its assets, its queries, its server, and the report that holds it with its data."""
