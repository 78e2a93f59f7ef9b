"""Running Nsight Systems, and reading its reports, exports, CSV and text into the same tables."""
