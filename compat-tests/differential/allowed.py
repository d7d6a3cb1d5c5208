"""The differences that may stay. Each is forced by the design, or part of a feature left out."""

from .rule import Rule

RULES: list[Rule] = []
