"""The formulas of the measures, grouped by the outputs that they read."""
