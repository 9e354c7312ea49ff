"""What people and programs read: diagnostics, JSON, SARIF and the approval view."""
