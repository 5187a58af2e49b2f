"""What carries out a task: a real client, or the built-in agent."""
