for export in RUN.exports:
    archive_rule, listing_rule = export.rules

    rule:
        """Copy a shard into an archive."""
        name:
            archive_rule
        input:
            RUN.feeding(archive_rule, rules.extract, rules.normalize),
        output:
            receipt=RUN.receipt(archive_rule),
        log:
            RUN.log(archive_rule),
        conda:
            ENVIRONMENT
        threads: RUN.threads(archive_rule)
        resources:
            mem_mb=RUN.memory_mb(archive_rule),
            runtime=RUN.minutes(archive_rule),
        params:
            job=RUN.command,
        shell:
            "{params.job:q} --threads {threads} --log {log:q}"

    rule:
        """Write the files that list an export's archives."""
        name:
            listing_rule
        input:
            RUN.feeding(
                listing_rule,
                getattr(rules, archive_rule),
                rules.extract,
                *optional("check_joins", "subsets"),
            ),
        output:
            RUN.outputs(listing_rule),
            receipt=RUN.receipt(listing_rule),
        log:
            RUN.log(listing_rule),
        localrule: True
        conda:
            ENVIRONMENT
        threads: RUN.threads(listing_rule)
        params:
            job=RUN.command,
        shell:
            "{params.job:q} --threads {threads} --log {log:q}"
