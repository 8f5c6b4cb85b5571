"""Put on PYTHONPATH, this folder starts the probe in every Python process of a run."""
