"""Every decision, with no I/O: the rules, the walk, comparison with an approval, and the policy."""
