"""From request logs to conversations, their splits, their rendered text and its protected spans."""
