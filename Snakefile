include: "workflow/rules/common.smk"
include: "workflow/rules/extract.smk"
include: "workflow/rules/normalize.smk"
include: "workflow/rules/publish.smk"
include: "workflow/rules/export.smk"
include: "workflow/rules/report.smk"


rule all:
    default_target: True
    input:
        RUN.everything,
    message:
        f"The features are in {RUN.layout.root}, with {RUN.layout.report('index.html')}"


rule plan:
    """Only divide the corpus into shards, which every other target does first."""
    localrule: True


onsuccess:
    RUN.end()


onerror:
    RUN.end()
