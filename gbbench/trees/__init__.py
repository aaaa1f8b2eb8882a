"""The stored tree, prediction and SHAP values."""
