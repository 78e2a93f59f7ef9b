"""A study's winners, for use outside kernelrank."""
