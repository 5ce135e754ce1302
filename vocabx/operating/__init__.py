"""Keep a project going: start it, run it, take in logs, and decide what serves. Only this package knows DVC."""
