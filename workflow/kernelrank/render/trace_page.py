"""One profile as a page of its own."""

from kernelrank.formats.profile import Finding, Profile
from kernelrank.render import pages, profile_tables, source_tables, terminal

# Anchors are made for an owner, which on the report is a variant.
OWNER = "trace"


def trace_page(profile: Profile, title: str) -> str:
    short = profile.short_names()

    def links(finding: Finding) -> list[tuple[str, str]]:
        return [
            (short.get(item.row, item.row), profile_tables.evidence_anchor(OWNER, item)) for item in finding.evidence
        ]

    context = {
        "title": title,
        "profile": profile,
        "remarks": [*profile_tables.time_split(profile), *profile.notes],
        "findings": [(each, terminal.kind_and_place(each), links(each)) for each in source_tables.worded(profile)],
        "tables": profile_tables.profile_tables(profile, OWNER),
        "kernels": [
            (each.verdict, source_tables.listings(each, OWNER)) for each in source_tables.main_kernels(profile)
        ],
    }
    return pages.page("trace.html", context)
