"""The version of vocabx's own files."""

FORMAT = 1  # of releases, drafters, byte adapters, GGUF files and reports; params.yaml has its own
