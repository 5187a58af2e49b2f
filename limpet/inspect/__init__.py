"""What the commands that inspect and manage conversations share."""
