"""From users' files to conversations."""
