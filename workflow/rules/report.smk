rule validate:
    """Read a shard back, and recompute a sample of it in float64."""
    input:
        [of_same(MADE_BY[copy].output, copy) for copy in SETTINGS.computed],
        ancient(rules.speaker_stats.output.ready) if SETTINGS.needs_speaker_stats else [],
    output:
        receipt=RUN.receipt("validate"),
    log:
        RUN.log("validate"),
    conda:
        ENVIRONMENT
    threads: RUN.threads("validate")
    resources:
        mem_mb=RUN.memory_mb("validate"),
        runtime=RUN.minutes,
    params:
        job=RUN.command,
    shell:
        "{params.job:q} --threads {threads} --log {log:q}"


rule report:
    """Account for every utterance, and give the verdict."""
    input:
        of_all(rules.validate.output, "validation"),
        [ancient(getattr(rules, rule).output) for rule in RUN.reported_rules],
    output:
        [captioned(path) for path in RUN.outputs("report")],
        receipt=RUN.receipt("report"),
    log:
        RUN.log("report"),
    localrule: True
    conda:
        ENVIRONMENT
    threads: RUN.local_threads
    params:
        job=RUN.command,
    shell:
        "{params.job:q} --threads {threads} --log {log:q}"


rule verdict:
    """Fail the run if the verdict is `fail`."""
    input:
        ancient(rules.report.output),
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
