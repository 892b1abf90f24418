"""Terminal tables, figures and the report page."""
