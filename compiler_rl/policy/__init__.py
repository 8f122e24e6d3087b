"""The portable policy: normalisation, NumPy inference and the file format."""
