"""Loads a creature's `knowledge`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from kt_engine.creature.knowledge import Knowledge
from kt_engine.errors import ConfigError
from kt_engine.loader.config_chain import ConfigChain
from kt_engine.tools.knowledge.base import KnowledgeBase
from kt_engine.tools.knowledge.settings import SourceSettings
from kt_engine.tools.knowledge.site import SiteSource
from kt_engine.tools.knowledge.sources import FolderSource, Source
from kt_engine.tools.memory.hybrid import usable
from kt_engine.tools.memory.settings import EmbeddingSettings

_CHARACTERS = 4000


def load_knowledge(
    chain: ConfigChain, hidden: Sequence[Path], embedding: EmbeddingSettings | None
) -> Knowledge:
    sources, only = list(_sources(chain, hidden)), bool(chain.value("knowledge_only"))
    if only and not sources:
        raise ConfigError(
            f"{chain.own.document.path}: `knowledge_only` needs documents. Add"
            " `knowledge: [{path: ./docs}]`, in a creature that has this one as its `base_config`"
            " if it is built in"
        )
    meaning = None
    if embedding := usable(embedding):
        from kt_engine.tools.knowledge.meaning import MeaningIndex

        meaning = MeaningIndex([source.key for source in sources], embedding)
    characters = chain.value("knowledge_characters") or _CHARACTERS
    forgets = bool(chain.value("ephemeral") or chain.value("max_messages"))
    return Knowledge(KnowledgeBase(sources, characters, meaning), only, forgets)


def _sources(chain: ConfigChain, hidden: Sequence[Path]) -> Iterator[Source]:
    for entry in chain.joined("knowledge", SourceSettings):
        settings = entry.spec
        with entry.blamed():
            if settings.site:
                yield SiteSource(settings, settings.site)
            elif (path := entry.layer.path(settings.path or "").resolve()).exists():
                yield FolderSource(settings, str(path), hidden)
            else:
                raise ConfigError(f"there is no file or folder {path}")
