rule publish_stats:
    """Write the global statistics for each toolkit."""
    input:
        ancient(rules.stats.output.matrix),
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

    rule:
        """Write Lhotse manifests."""
        name:
            f"publish_{copy}"
        input:
            of_all(MADE_BY[copy].output.receipt, copy),
            ancient(rules.check_joins.output) if SETTINGS.shuffled else [],
        output:
            RUN.outputs(f"publish_{copy}"),
            receipt=RUN.receipt(f"publish_{copy}"),
        log:
            RUN.log(f"publish_{copy}"),
        localrule: True
        conda:
            ENVIRONMENT
        threads: RUN.local_threads
        params:
            job=RUN.command,
        shell:
            "{params.job:q} --threads {threads} --log {log:q}"
