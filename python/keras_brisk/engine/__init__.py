"""libbrisk for Python: tensors, the IR's ops, and tracing. The backend in `src` builds on this."""
