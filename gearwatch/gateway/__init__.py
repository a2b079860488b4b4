"""One subscriber that shows the fleet to plant systems and people, and feeds it speeds."""
