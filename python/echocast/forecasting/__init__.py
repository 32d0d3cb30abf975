"""Forecasts of tables: dates, gaps, intervals and backtests. It needs the `tables` extra."""
