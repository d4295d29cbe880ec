"""Merges what the logs say of the build cache. Whatever several processes say is kept once."""

from __future__ import annotations

from msgspec.structs import asdict

from jitscope.model.records import CacheEntry, Capture, Recipe, Setup
from jitscope.store.logs import CacheUse


class CacheUseOfJob:
    """The entries, recipes and setups of all logs so far, in the order in which they first came."""

    def __init__(self) -> None:
        self._entries: dict[str, None] = {}
        self._recipes: dict[str, Recipe] = {}
        self._setups: dict[str, Setup] = {}

    def add(self, use: CacheUse) -> None:
        self._entries |= dict.fromkeys(use.entries)
        for recipe in use.recipes:
            known = self._recipes.get(recipe.id)
            if known and known.obstacle and not recipe.obstacle:
                del self._recipes[recipe.id]  # so that it comes after those that it needs
            self._recipes.setdefault(recipe.id, Recipe(**asdict(recipe)))
        for setup in use.setups:
            self._setups.setdefault(repr(setup), Setup(**asdict(setup)))

    def put_into(self, capture: Capture) -> None:
        capture.entries = [CacheEntry(name=name) for name in self._entries]
        capture.recipes = list(self._recipes.values())
        capture.setups = list(self._setups.values())
