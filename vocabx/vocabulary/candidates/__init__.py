"""Mine the candidates for new tokens, count them, and estimate their gains."""
