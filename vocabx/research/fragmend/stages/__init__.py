"""The probe stage, and the main stages again with FragMend's methods and initialisers added to their own."""
