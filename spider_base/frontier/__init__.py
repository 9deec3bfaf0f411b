"""What is to be fetched, and when: scope, robots.txt, pacing, and the rows that wait."""
