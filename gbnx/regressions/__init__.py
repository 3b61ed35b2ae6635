"""Regression estimates, their covariance, score tests and forward selection."""
