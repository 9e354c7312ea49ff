"""Where metadata comes from: saved listings and live servers."""
