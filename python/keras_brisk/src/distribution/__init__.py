"""Training on several chips or processes, under `keras.distribution.DataParallel`."""
