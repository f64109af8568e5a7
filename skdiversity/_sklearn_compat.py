"""Every use of scikit-learn's private state, and every switch on its version."""
