"""Files of camera poses."""
