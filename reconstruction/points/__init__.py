"""Point-MAE, on the same Transformer core as PI-MAE."""
