"""What `search` does."""

import os
from dataclasses import asdict, dataclass

import typer

from kt_engine.config.hints import nearest
from kt_engine.errors import ConfigError
from kt_engine.loader.config_chain import ConfigChain
from kt_engine.loader.locate import locate
from kt_engine.store.search.hits import Hit
from kt_engine.store.search.scope import SearchScope
from kt_engine.store.search.words import search
from kt_engine.store.store import Store
from kt_engine.tools.memory.hybrid import Mode, hybrid_search, usable
from kt_engine.tools.memory.settings import EmbeddingSettings
from kt_gateway.cli.common import Report, iso
from kt_gateway.config.load import Config


@dataclass(frozen=True, slots=True)
class Search:
    query: str
    creature: str | None
    mode: Mode
    limit: int

    async def run(self, config: Config, store: Store) -> Report:
        if self.creature and self.creature not in config.creatures:
            hint = nearest(self.creature, config.creatures)
            raise ConfigError(f"there is no creature `{self.creature}`. {hint}")
        if self.mode == "fts":
            hits = await search(
                store, self.query, SearchScope(None, creature=self.creature), self.limit
            )
        else:
            hits = await self._by_meaning(config, store)
        return Report(
            ["\n\n".join(map(_entry, hits)) or "Nothing was found."],
            [asdict(hit) | {"at": iso(hit.at), "text": hit.text} for hit in hits],
        )

    async def _by_meaning(self, config: Config, store: Store) -> list[Hit]:
        """Of one creature's sessions, so that no other's text goes to its endpoint."""
        name, *others = [self.creature] if self.creature else config.creatures
        if others:
            raise ConfigError(f"`--mode {self.mode}` uses one creature's model. Add `--creature`")
        scope, embedding = SearchScope(None, creature=name), _embedding(config, name)
        found = await hybrid_search(store, self.query, scope, embedding, self.mode, self.limit)
        if found.caveat:
            typer.echo(found.caveat, err=True)
        return found.hits


def _embedding(config: Config, name: str) -> EmbeddingSettings:
    chain = ConfigChain.load(locate(config.creatures[name], config.folder), os.environ)
    memory = chain.value("memory")
    if not (embedding := usable(memory and memory.embedding)):
        raise ConfigError(
            f"search by meaning needs the `semantic` extra, and `memory.embedding` for `{name}`"
        )
    return embedding


def _entry(hit: Hit) -> str:
    audience, undone = f"{hit.audience.kind} {hit.audience.id}", "  (undone)" if hit.undone else ""
    marked = "".join(typer.style(s.text, bold=True) if s.matched else s.text for s in hit.snippet)
    lines = [
        f"{iso(hit.at)}  {hit.session}:{hit.position}  {hit.creature}  {audience}{undone}",
        hit.before and f"    {hit.before.who}: {hit.before.text}",
        f"  > {hit.who}: {marked}",
        hit.after and f"    {hit.after.who}: {hit.after.text}",
    ]
    return "\n".join(line for line in lines if line)
