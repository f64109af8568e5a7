"""The formulas of the measures, grouped by the kind of prediction that they use."""
