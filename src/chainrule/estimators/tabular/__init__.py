"""The estimators for raw tables: an encoder, then an ensemble of networks."""
