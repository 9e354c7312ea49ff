"""What is known of each host: where it keeps its files, and how it reads them."""
