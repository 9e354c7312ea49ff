"""The command line. It joins the adapters and decides nothing about metadata."""
