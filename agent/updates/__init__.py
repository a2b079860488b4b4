"""Signed orders from the network: new models and configs, rollbacks, repairs and mutes."""
