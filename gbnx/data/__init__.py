"""Reading tables, checking their columns, and reducing them to moments."""
