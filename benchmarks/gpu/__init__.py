"""`make gpu`: check the GPU's results against the CPU's, and time it on a model of Qwen3-4B's shape.

It runs offline, with only torch, transformers, peft and what they depend on.
"""
