"""The static finder: an abstract interpreter that follows tensor storages through a project."""
