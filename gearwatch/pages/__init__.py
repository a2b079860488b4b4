"""The one style and set of plots that the reports and the dashboard share."""
