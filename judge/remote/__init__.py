"""What the judges behind a network service share."""
