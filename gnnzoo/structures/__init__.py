"""A structure as it was read: `Material`, its checks, disorder and constraints."""
