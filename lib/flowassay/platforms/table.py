"""The table of platforms. Outside a platform's folder, only this imports from it."""

from pathlib import Path

from flowassay.platforms.catalogue import Catalogue, read_catalogue
from flowassay.platforms.chat2workflow.platform import Chat2Workflow
from flowassay.platforms.dify.platform import Dify
from flowassay.platforms.n8n.platform import N8n
from flowassay.platforms.platform import Platform
from flowassay.platforms.reference.platform import ReferencePlatform

# By a catalogue's `dialect`. A file belongs to the first that recognizes it.
PLATFORMS: dict[str, type[Platform]] = {
    "chat2workflow": Chat2Workflow,
    "dify": Dify,
    "n8n": N8n,
    "reference": ReferencePlatform,
}


def platform_for(catalogue: Catalogue) -> Platform:
    return PLATFORMS[catalogue.dialect](catalogue)


def own_platform(path: Path) -> Platform:
    """Read the platform that a user's catalogue file describes."""
    platform = platform_for(read_catalogue(path))
    for name, node in platform.catalogue.nodes.items():
        platform.vet(node, f"{path}: nodes.{name}")
    return platform
