"""Dynamic selection: a region, a competence and a rule choose members for each row."""
