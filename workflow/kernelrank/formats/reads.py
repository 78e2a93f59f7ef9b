"""What one stage's run depended on, which its result is held against. Paths in the project are relative to it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Content:
    digest: str
    version: str  # while this is the same, the file need not be read again


@dataclass(frozen=True)
class Listing:
    """The entries of a folder that match any of the patterns."""

    patterns: list[str]
    digest: str


@dataclass
class Reads:
    files: dict[str, Content] = field(default_factory=dict)  # the user's own
    installed: dict[str, str] = field(default_factory=dict)  # size and date
    exists: dict[str, bool] = field(default_factory=dict)  # of what was only looked for
    listings: dict[str, Listing] = field(default_factory=dict)
    programs: dict[str, str] = field(default_factory=dict)  # where the PATH led
    words: list[str] = field(default_factory=list)  # in the user's files, and fit to be a variable's name
    variables: dict[str, str] = field(default_factory=dict)  # digests of those that were set
    unsettled: list[str] = field(default_factory=list)  # files that changed under the run, so that it is never reused
    blind: str = ""  # why the run could not be followed, if it could not
