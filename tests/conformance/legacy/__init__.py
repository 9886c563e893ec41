"""Models in Paddle's older protobuf format, against Paddle 2.6."""
