"""FragMend and Tokens2Words: make tokens of the words and fragments that a model rebuilds in its hidden states."""
