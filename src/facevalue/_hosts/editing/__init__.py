"""Editing hosts' configs, so that each server runs behind the proxy."""
