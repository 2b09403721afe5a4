"""The embedded model: a Llama-shaped checkpoint, converted to 8 bits and run by onnxruntime."""
