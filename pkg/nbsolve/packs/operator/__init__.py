"""Turns PyTorch code into verified, measured kernels."""
