"""Keras's ImageDataGenerator and its flows."""
