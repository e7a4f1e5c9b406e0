"""PI-MAE, the masked autoencoder that is told the scan pattern."""
