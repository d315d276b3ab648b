rule validate:
    """Read a shard back, and recompute a sample of it in float64."""
    input:
        RUN.feeding(
            "validate", rules.extract, rules.normalize, rules.stats, *optional("speaker_stats")
        ),
    output:
        receipt=RUN.receipt("validate"),
    log:
        RUN.log("validate"),
    priority: NEXT
    conda:
        ENVIRONMENT
    threads: RUN.threads("validate")
    resources:
        mem_mb=RUN.memory_mb("validate"),
        runtime=RUN.minutes("validate"),
    params:
        job=RUN.command,
    shell:
        "{params.job:q} --threads {threads} --log {log:q}"


rule report:
    """Account for every utterance, and give the verdict."""
    input:
        RUN.feeding(
            "report", rules.validate, *optional(*RUN.plan.receipts.keys() - {"report", "verdict"})
        ),
    output:
        [captioned(path) for path in RUN.outputs("report")],
        receipt=RUN.receipt("report"),
    log:
        RUN.log("report"),
    localrule: True
    conda:
        ENVIRONMENT
    threads: RUN.threads("report")
    params:
        job=RUN.command,
    shell:
        "{params.job:q} --threads {threads} --log {log:q}"


rule verdict:
    """Fail the run if the verdict is `fail`."""
    input:
        RUN.feeding("verdict", rules.report),
    output:
        receipt=RUN.receipt("verdict"),
    log:
        RUN.log("verdict"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=RUN.command,
    shell:
        "{params.job:q} --log {log:q}"
