"""Replacements for scikit-learn's MLPClassifier and MLPRegressor."""
