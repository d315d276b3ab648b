rule publish_stats:
    """Write the global statistics for each toolkit."""
    input:
        RUN.feeding("publish_stats", rules.stats),
    output:
        RUN.outputs("publish_stats"),
        receipt=RUN.receipt("publish_stats"),
    log:
        RUN.log("publish_stats"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=RUN.command,
    shell:
        "{params.job:q} --log {log:q}"


if RUN.has("check_joins"):

    rule check_joins:
        """Find an id in two splits of a shuffled manifest before the work, not after it."""
        output:
            receipt=RUN.receipt("check_joins"),
        log:
            RUN.log("check_joins"),
        priority: FIRST + 1
        localrule: True
        conda:
            ENVIRONMENT
        params:
            job=RUN.command,
        shell:
            "{params.job:q} --log {log:q}"


for copy in SETTINGS.copies:
    source = rules.extract if copy == "raw" else rules.normalize

    rule:
        """Write Lhotse manifests."""
        name:
            f"publish_{copy}"
        input:
            RUN.feeding(f"publish_{copy}", source, *optional("check_joins", "subsets")),
        output:
            RUN.outputs(f"publish_{copy}"),
            receipt=RUN.receipt(f"publish_{copy}"),
        log:
            RUN.log(f"publish_{copy}"),
        localrule: True
        conda:
            ENVIRONMENT
        threads: RUN.threads(f"publish_{copy}")
        params:
            job=RUN.command,
        shell:
            "{params.job:q} --threads {threads} --log {log:q}"
