"""What the trainer runs on: sources of batches, and the loop over an epoch."""
