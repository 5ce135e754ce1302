"""UBTree: draft a tree of continuations, and verify it in one pass of the model, which is here called the target."""
