"""XGBoost, LightGBM, CatBoost and scikit-learn behind our parameter names."""
