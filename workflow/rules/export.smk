def shard_to_copy(job):
    copy = RUN.plan.shard(job.shard).copy_named(job.shard)
    return of_same(MADE_BY[copy].output.receipt, copy)(job)


for export in RUN.exports:
    archive_rule, listing_rule = export.rules

    rule:
        """Copy a shard into an archive."""
        name:
            archive_rule
        input:
            shard_to_copy,
        output:
            RUN.outputs(archive_rule),
            receipt=RUN.receipt(archive_rule),
        log:
            RUN.log(archive_rule),
        conda:
            ENVIRONMENT
        threads: export.threads
        resources:
            mem_mb=RUN.memory_mb(archive_rule),
            runtime=RUN.minutes,
        params:
            job=RUN.command,
        shell:
            "{params.job:q} --threads {threads} --log {log:q}"

    rule:
        """Write the files that list an export's archives."""
        name:
            listing_rule
        input:
            of_all(getattr(rules, archive_rule).output, *SETTINGS.copies),
            of_all(rules.extract.output.index, "raw"),
            ancient(rules.check_joins.output) if SETTINGS.shuffled else [],
        output:
            RUN.outputs(listing_rule),
            receipt=RUN.receipt(listing_rule),
        log:
            RUN.log(listing_rule),
        localrule: True
        conda:
            ENVIRONMENT
        threads: RUN.local_threads
        params:
            job=RUN.command,
        shell:
            "{params.job:q} --threads {threads} --log {log:q}"
