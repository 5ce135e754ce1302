"""What any package may need: errors, files, progress, the hub and the machine."""
