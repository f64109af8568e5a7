"""Private ground shared by every package: one module for each common job."""
