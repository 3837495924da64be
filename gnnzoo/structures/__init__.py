"""The physics of a structure, whatever its file: `Material`, its checks, disorder and units."""
