"""The one input layer. Below the estimators, arrays are trusted."""
