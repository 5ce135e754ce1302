"""Write models as GGUF files for llama.cpp, whose own converter refuses a vocabulary that it has not seen."""
