"""Optional stages that only measure."""
