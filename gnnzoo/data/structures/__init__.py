"""Structures as users bring them: files and objects in, checked `Material`s out."""
